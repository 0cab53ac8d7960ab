/* A wrong call returns an error with a message, and harms nothing. */
#include "harness/harness.h"

static const pp_done no_done;

static void check_that_the_port_still_works(void)
{
    const uint64_t before = traffic->handled;
    ok(pp_barrier(port));
    for (size_t i = 0; i < COUNT_OF(size_by_path); i++)
        send_numbered(port, last - rank, size_by_path[i]);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, before + COUNT_OF(size_by_path));
}

TEST(calls_before_the_start_are_refused, .ranks = UP_TO(2))
{
    pp_action action = action_named("early", count_into);
    fails(PP_ERR_STATE, "pp_start", pp_send(port, 0, action, NULL, 0));
    fails(PP_ERR_STATE, "pp_start", pp_post(port, 0, action, NULL, 0, NULL, 0, no_done));
    fails(PP_ERR_STATE, "pp_start", pp_wait(port, -1));
    fails(PP_ERR_STATE, "pp_start", pp_flush(port));
    fails(PP_ERR_STATE, "pp_start", pp_arm(port));
    fails(PP_ERR_STATE, "pp_start", pp_barrier(port));
    fails(PP_ERR_STATE, "pp_start", pp_quiesce(port));
    assert_int_equal(pp_progress(port), 0);
    assert_int_equal(pp_rank(port), -1);
    assert_int_equal(pp_size(port), -1);
    assert_null(pp_provider_name(port, 0));
    pp_wake(port);
    start();
    check_that_the_port_still_works();
}

TEST(calls_that_belong_before_the_start_are_refused_after_it, .ranks = UP_TO(2))
{
    pp_action action;
    start();
    fails(PP_ERR_STATE, "", pp_register(port, "late", count_into, NULL, &action));
    fails(PP_ERR_STATE, "", pp_start(port));
    fails(PP_ERR_STATE, "", pp_start_with(port, rank, ranks, exchange_outside, NULL));
    check_that_the_port_still_works();
}

TEST(rank_outside_the_job_is_refused, .ranks = UP_TO(2))
{
    start();
    fails(PP_ERR_ARGUMENT, "rank", pp_send(port, ranks, numbered, NULL, 0));
    fails(PP_ERR_ARGUMENT, "-1", pp_send(port, -1, numbered, NULL, 0));
    fails(PP_ERR_ARGUMENT, "12345", pp_post(port, 12345, numbered, NULL, 0, NULL, 0, no_done));
    assert_null(pp_provider_name(port, ranks));
    assert_null(pp_provider_name(port, -1));
    check_that_the_port_still_works();
}

TEST(action_that_was_never_registered_is_refused, .ranks = UP_TO(2))
{
    start();
    const pp_action unknown[] = {numbered + 1, numbered - 1, numbered + 65536, 12345678};
    for (size_t i = 0; i < COUNT_OF(unknown); i++) {
        fails(PP_ERR_ARGUMENT, "action", pp_send(port, last, unknown[i], NULL, 0));
        fails(PP_ERR_ARGUMENT, "action",
              pp_post(port, last, unknown[i], NULL, 0, NULL, 0, no_done));
        fails(PP_ERR_ARGUMENT, "action", pp_set_placer(port, unknown[i], NULL));
        fails(PP_ERR_ARGUMENT, "action", pp_set_unordered(port, unknown[i]));
    }
    check_that_the_port_still_works();
}

TEST(duplicate_or_missing_name_is_refused, .ranks = UP_TO(2))
{
    int first = 0, second = 0;
    pp_action action, other;
    ok(pp_register(port, "twice", count_into, &first, &action));
    fails(PP_ERR_ARGUMENT, "twice", pp_register(port, "twice", count_into, &second, &other));
    fails(PP_ERR_ARGUMENT, "name", pp_register(port, "", count_into, NULL, &other));
    fails(PP_ERR_ARGUMENT, "", pp_register(port, NULL, count_into, NULL, &other));
    start();
    ok(pp_send(port, last - rank, action, NULL, 0));
    check_that_the_port_still_works();
    assert_int_equal(first, 1);
    assert_int_equal(second, 0);
}

TEST(null_where_bytes_should_be_is_refused, .ranks = UP_TO(2))
{
    start_linked();
    /* The first opens a frame, so that the next meets the library's fastest path. */
    send_numbered(port, last - rank, 8);
    send_numbered(port, last - rank, 8);
    fails(PP_ERR_ARGUMENT, "", pp_send(port, last - rank, numbered, NULL, 8));
    fails(PP_ERR_ARGUMENT, "", pp_send(port, last, numbered, NULL, MIB));
    fails(PP_ERR_ARGUMENT, "", pp_post(port, last, numbered, NULL, 8, NULL, 0, no_done));
    fails(PP_ERR_ARGUMENT, "", pp_post(port, last, numbered, NULL, 0, NULL, 1, no_done));
    fails(PP_ERR_ARGUMENT, "",
          pp_post(port, last, numbered, NULL, 0, &(pp_chunk){NULL, 8}, 1, no_done));
    await(traffic->handled == 2);
    check_that_the_port_still_works();
}

TEST(null_port_or_result_is_refused, .ranks = 1)
{
    pp_action action = 0;
    uint64_t value;
    const pp_parcel *kept;
    fails(PP_ERR_ARGUMENT, "", pp_open(NULL, NULL));
    fails(PP_ERR_ARGUMENT, "", pp_register(NULL, "name", NULL, NULL, &action));
    fails(PP_ERR_ARGUMENT, "", pp_start(NULL));
    fails(PP_ERR_ARGUMENT, "", pp_start_with(port, 0, 1, NULL, NULL));
    fails(PP_ERR_ARGUMENT, "", pp_send(NULL, 0, action, NULL, 0));
    fails(PP_ERR_ARGUMENT, "", pp_post(NULL, 0, action, NULL, 0, NULL, 0, no_done));
    fails(PP_ERR_ARGUMENT, "", pp_keep(port, NULL, &kept));
    fails(PP_ERR_ARGUMENT, "", pp_wait(NULL, 0));
    fails(PP_ERR_ARGUMENT, "", pp_flush(NULL));
    fails(PP_ERR_ARGUMENT, "", pp_barrier(NULL));
    fails(PP_ERR_ARGUMENT, "", pp_quiesce(NULL));
    fails(PP_ERR_ARGUMENT, "", pp_counter(port, NULL, &value));
    fails(PP_ERR_ARGUMENT, "", pp_counter(port, "parcels_sent", NULL));
    fails(PP_ERR_ARGUMENT, "no_such", pp_counter(port, "no_such", &value));
    ok(pp_close(NULL));
    start();
    check_that_the_port_still_works();
}

TEST(bad_setting_is_refused_by_name, .ranks = 1)
{
    pp_port *other = port;
    fails(PP_ERR_CONFIG, "coalesce", pp_open("colaesce=off", &other));
    assert_null(other);
    fails(PP_ERR_CONFIG, "lanes", pp_open("lanes=0", &other));
    fails(PP_ERR_CONFIG, "pigeon", pp_open("provider=pigeon", &other));
    setenv("PP_MAX_BACKLOG", "lots", 1);
    fails(PP_ERR_CONFIG, "PP_MAX_BACKLOG", pp_open(NULL, &other));
    start();
    check_that_the_port_still_works();
}

TEST(parcel_past_max_parcel_size_is_refused, .ranks = UP_TO(2), .settings = "max_parcel_size=3M")
{
    static const char bytes[3 * MIB + 1];
    const pp_chunk too_much[] = {{bytes, MIB}, {bytes, MIB}};
    const pp_chunk overflowing[] = {{bytes, SIZE_MAX}, {bytes, 2}};
    start();
    fails(PP_ERR_LIMIT, "max_parcel_size", pp_send(port, last, numbered, bytes, sizeof bytes));
    fails(PP_ERR_LIMIT, "max_parcel_size", pp_send(port, last, numbered, bytes, SIZE_MAX));
    fails(PP_ERR_LIMIT, "max_parcel_size",
          pp_post(port, last, numbered, bytes, MIB + 1, too_much, 2, no_done));
    fails(PP_ERR_LIMIT, "max_parcel_size",
          pp_post(port, last, numbered, NULL, 0, overflowing, 2, no_done));
    send_numbered(port, last - rank, 3 * MIB);
    await(traffic->handled == 1);
    check_that_the_port_still_works();
}

TEST(max_parcel_size_holds_below_a_frame_too, .ranks = UP_TO(2), .settings = "max_parcel_size=100")
{
    static const char bytes[101];
    start_linked();
    for (int i = 0; i < 3; i++) {
        send_numbered(port, last - rank, 100);
        fails(PP_ERR_LIMIT, "max_parcel_size", pp_send(port, last - rank, numbered, bytes, 101));
    }
    await(traffic->handled == 3);
}

THREAD(fail_differently)
{
    assert_null(strstr(pp_last_error(), "12345"));
    spoil_last_error();
    return NULL;
}

TEST(last_error_is_this_threads_and_outlasts_successes, .ranks = 1)
{
    start();
    fails(PP_ERR_ARGUMENT, "12345", pp_send(port, 12345, numbered, NULL, 0));
    join(spawn(fail_differently, NULL));
    check_that_the_port_still_works();
    assert_non_null(strstr(pp_last_error(), "12345"));
}

TEST(each_status_has_its_own_description, .ranks = 1)
{
    for (int status = PP_OK; status <= PP_ERR_PEER_LOST + 1; status++)
        for (int other = PP_OK; other < status; other++)
            assert_string_not_equal(pp_strerror((pp_status)status), pp_strerror((pp_status)other));
    assert_non_null(pp_strerror((pp_status)-1));
}
