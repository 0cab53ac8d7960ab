/* Every other way for a call to end, and for a program to get one wrong. */
#include <poll.h>
#include <unistd.h>

#include "harness/asking.h"

static struct outcome outcomes[100];

/* Rank 0 has a call of each size waiting, which the last rank holds. */
static void start_with_three_held(void)
{
    register_callees();
    start();
    for (size_t i = 0; rank == 0 && i < 3; i++)
        ask(port, last, hold, i, size_by_path[i], -1, &outcomes[i]);
    ok(pp_quiesce(port));
    meet_making_progress();
}

static void check_three_failed(pp_status status, const char *words)
{
    for (size_t i = 0; rank == 0 && i < 3; i++)
        has_failed(&outcomes[i], status, words);
}

static void answer_all_held(void)
{
    ok(pp_quiesce(port));
    for (int i = 0; i < held_count; i++)
        answer_held(port, i);
    ok(pp_quiesce(port));
}

/* ---- Refusals ---- */

TEST(handler_that_neither_replies_nor_keeps_refuses, .ranks = UP_TO(2))
{
    register_callees();
    start();
    for (size_t i = 0; rank == 0 && i < 3; i++)
        ask(port, last, ignore, i, size_by_path[i], -1, &outcomes[i]);
    ok(pp_quiesce(port));
    check_three_failed(PP_ERR_REFUSED, "'ignore'");
}

THREAD(release_all_held)
{
    pause_ms(20);
    for (int i = 0; i < held_count; i++)
        pp_release(port, held[i]);
    return NULL;
}

TEST(release_by_another_thread_wakes_the_lane_to_refuse, .ranks = UP_TO(2))
{
    start_with_three_held();
    pthread_t thread = spawn(release_all_held, NULL);
    if (rank == 0)
        await(ended == 3);
    ok(pp_barrier(port));
    join(thread);
    check_three_failed(PP_ERR_REFUSED, "without a reply");
}

TEST(only_the_last_release_refuses_and_a_flush_sends_that, .ranks = UP_TO(2))
{
    start_with_three_held();
    for (int i = 0; i < held_count; i++) {
        ok(pp_keep(port, held[i], &held[i]));
        pp_release(port, held[i]);
    }
    ok(pp_quiesce(port));
    assert_int_equal(ended, 0);
    meet_making_progress();
    release_all_held(NULL);
    ok(pp_flush(port));
    if (rank == 0)
        await(ended == 3);
    meet();
    check_three_failed(PP_ERR_REFUSED, "'hold'");
}

PLACER(decline)
{
    return PP_ERR_REFUSED;
}

TEST(placer_that_declines_refuses, .ranks = UP_TO(2))
{
    static char bytes[3 * MIB];
    register_callees();
    ok(pp_set_placer(port, echo, decline));
    start();
    for (size_t i = 0; rank == 0 && i < 3; i++)
        ok(pp_post_call(port, last, echo, NULL, 0, &(pp_chunk){bytes, size_by_path[i]}, 1,
                        (pp_done){0}, -1, note_outcome, &outcomes[i], NULL));
    ok(pp_quiesce(port));
    check_three_failed(PP_ERR_REFUSED, "placer");
}

HANDLER(reply_with_too_much)
{
    static char bytes[2 * MIB];
    ok(pp_reply(lane, parcel, bytes, sizeof bytes));
}

TEST(request_or_reply_over_its_receivers_limit_fails_the_call, .ranks = 2)
{
    ok(pp_close(port));
    ok(pp_open(rank == 0 ? "max_parcel_size=1M" : NULL, &port));
    pp_action action = action_named("much", reply_with_too_much);
    start();
    ask(port, 1 - rank, action, 0, rank == 0 ? 8 : 2 * MIB, -1, &outcomes[0]);
    ok(pp_quiesce(port));
    has_failed(&outcomes[0], PP_ERR_LIMIT, "max_parcel_size");
}

/* ---- Deadlines ---- */

TEST(deadlines_end_a_sleep_in_their_order_and_late_replies_are_dropped, .ranks = UP_TO(2))
{
    register_callees();
    start();
    if (rank == 0) {
        const double before = seconds_now();
        ask(port, last, hold, 3, 8, 600000, &outcomes[3]);
        for (size_t i = 0; i < 3; i++)
            ask(port, last, hold, i, size_by_path[i], 20 * (int)i, &outcomes[i]);
        await(outcomes[2].has_ended);
        assert_true(seconds_now() - before >= 0.04);
        assert_int_equal(ended, 3);
    }
    answer_all_held();
    check_three_failed(PP_ERR_TIMEOUT, "no reply within");
    if (rank == 0)
        has_reply(&outcomes[3], 3);
}

TEST(descriptor_wakes_for_a_deadline, .ranks = 1)
{
    register_callees();
    start();
    ask(port, 0, hold, 0, 8, 30, &outcomes[0]);
    while (pp_progress(port), ended == 0)
        if (pp_arm(port) == PP_OK)
            assert_int_equal(poll(&(struct pollfd){pp_fd(port), POLLIN, 0}, 1, -1), 1);
    has_failed(&outcomes[0], PP_ERR_TIMEOUT, "30 ms");
}

TEST(one_progress_after_a_pause_sees_the_deadline_but_prefers_a_reply, .ranks = 1)
{
    register_callees();
    start();
    ask(port, 0, hold, 0, 8, 50, &outcomes[0]);
    ask(port, 0, hold, 1, 8, 50, &outcomes[1]);
    await(held_count == 2);
    for (int i = 0; i < 1000; i++)
        pp_progress(port);
    const bool is_in_time = !outcomes[1].has_ended;
    answer_held(port, 1);
    pause_ms(80);
    pp_progress(port);
    has_failed(&outcomes[0], PP_ERR_TIMEOUT, "");
    assert_int_equal(outcomes[1].status, is_in_time ? PP_OK : PP_ERR_TIMEOUT);
}

TEST(call_to_a_rank_that_makes_no_progress_returns_by_its_deadline, .ranks = 2,
     .settings = SMALLEST_QUEUES " max_backlog=3M")
{
    const int small = 40, large = 4;
    register_callees();
    start_linked();
    for (int i = 0; rank == 0 && i < small + large; i++)
        ask(port, 1, hold, (uint64_t)i, i < small ? 4000 : 2 * MIB, 1, &outcomes[i]);
    if (rank == 0)
        await(ended == small + large);
    meet();
    ok(pp_quiesce(port));
    for (int i = 0; rank == 0 && i < small + large; i++)
        has_failed(&outcomes[i], PP_ERR_TIMEOUT, "rank 1");
    /* What was sent is whole, and past max_backlog nothing more was. */
    assert_int_equal(held_count, rank == 1 ? small + 2 : 0);
    for (int i = 0; i < held_count; i++)
        assert_int_equal(*(const uint64_t *)held[i]->data, i);
}

/* ---- Cancels ---- */

TEST(cancel_beats_a_reply_that_is_not_handled_yet, .ranks = UP_TO(2))
{
    start_with_three_held();
    if (rank == last)
        answer_held(port, 0);
    meet();
    for (size_t i = 0; rank == 0 && i < 6; i++)
        ok(pp_cancel(port, outcomes[i % 3].id));
    assert_int_equal(ended, 0);
    for (int i = 1; i < held_count; i++)
        answer_held(port, i);
    ok(pp_quiesce(port));
    check_three_failed(PP_ERR_CANCELED, "canceled");
}

TEST(ids_are_never_reused_so_an_old_one_touches_no_new_call, .ranks = UP_TO(2),
     .settings = "lanes=2")
{
    register_callees();
    start();
    for (size_t i = 0; rank == 0 && i < COUNT_OF(outcomes); i++) {
        pp_port *lane = pp_lane(port, (int)i % 2);
        ask(lane, last, hold, i, 8, -1, &outcomes[i]);
        for (size_t old = 0; old < i; old++) {
            assert_int_not_equal(outcomes[old].id, outcomes[i].id);
            ok(pp_cancel(pp_lane(port, (int)old % 2), outcomes[old].id));
        }
        pp_progress(port);
        pp_progress(pp_lane(port, 1));
    }
    answer_all_held();
    for (size_t i = 0; rank == 0 && i + 1 < COUNT_OF(outcomes); i++)
        has_failed(&outcomes[i], PP_ERR_CANCELED, "");
    if (rank == 0)
        has_reply(&outcomes[COUNT_OF(outcomes) - 1], COUNT_OF(outcomes) - 1);
}

/* ---- The end of a port, or of a peer ---- */

HANDLER(try_again_while_closing)
{
    note_outcome(lane, parcel, user);
    ok(pp_cancel(lane, outcomes[0].id));
    fails(PP_ERR_STATE, "closing",
          pp_call(lane, last, echo, NULL, 0, -1, note_outcome, user, NULL));
    release_all_held(NULL);
}

TEST(close_waits_for_replies_and_cancels_the_rest, .ranks = UP_TO(2))
{
    start_with_three_held();
    ask(port, last, echo, 3, size_by_path[2], 600000, &outcomes[3]);
    if (rank == 0)
        ok(pp_call(port, 0, hold, NULL, 0, 600000, try_again_while_closing, &outcomes[4], NULL));
    close_port();
    check_three_failed(PP_ERR_CANCELED, "the port closes");
    has_reply(&outcomes[3], 3);
    if (rank == 0)
        has_failed(&outcomes[4], PP_ERR_CANCELED, "");
}

TEST(rank_that_ends_fails_its_calls_but_its_last_reply_counts, .ranks = 2)
{
    start_with_three_held();
    if (rank == 0)
        ask(port, 1, hold, 3, 8, 600000, &outcomes[3]);
    if (rank == 1) {
        ask(port, 0, hold, 0, 8, -1, &outcomes[0]);
        await(held_count == 4);
        answer_held(port, 3);
        ok(pp_flush(port));
    }
    meet();
    if (rank == 1)
        _exit(0);

    await(ended == 4);
    check_three_failed(PP_ERR_PEER_LOST, "rank 1");
    has_reply(&outcomes[3], 3);
    fails(PP_ERR_PEER_LOST, "rank 1",
          pp_call(port, 1, echo, NULL, 0, -1, note_outcome, NULL, NULL));
    fails(PP_ERR_PEER_LOST, "rank 1", pp_reply(port, held[0], NULL, 0));
    pp_release(port, held[0]);
    fails(PP_ERR_PEER_LOST, "rank 1", pp_close(port));
    port = NULL;
}

/* ---- Mistakes ---- */

HANDLER(reply_in_every_wrong_way)
{
    static char bytes[2 * MIB];
    const pp_parcel copy = *parcel, *kept = parcel;
    const uint64_t keeps = *(const uint64_t *)parcel->data;
    for (uint64_t i = 0; i < keeps; i++)
        ok(pp_keep(lane, parcel, &kept));
    fails(PP_ERR_STATE, "nor kept", pp_reply(lane, &copy, NULL, 0));
    fails(PP_ERR_ARGUMENT, "data is NULL", pp_reply(lane, parcel, NULL, 1));
    fails(PP_ERR_LIMIT, "max_parcel_size", pp_reply(lane, parcel, bytes, 5 * MIB));
    fails(PP_ERR_LIMIT, "max_backlog", pp_reply(lane, parcel, bytes, sizeof bytes));
    fails(PP_ERR_LIMIT, "max_backlog", pp_reply(pp_lane(port, 1), kept, bytes, sizeof bytes));
    ok(pp_reply(lane, parcel, &keeps, sizeof keeps));
    fails(PP_ERR_STATE, "answered already", pp_reply(lane, parcel, NULL, 0));
    fails(PP_ERR_STATE, "answered already",
          pp_post_reply(lane, kept, NULL, 0, NULL, 0, (pp_done){0}));
    for (uint64_t i = 0; i < keeps; i++)
        pp_release(lane, kept);
}

TEST(request_is_answered_once_whatever_failed_before, .ranks = UP_TO(2),
     .settings = "lanes=2 max_backlog=1M max_parcel_size=4M")
{
    pp_action action = action_named("wrong", reply_in_every_wrong_way);
    start();
    for (size_t i = 0; rank == 0 && i < 9; i++)
        ask(port, last, action, i / 3, size_by_path[i % 3], -1, &outcomes[i]);
    ok(pp_quiesce(port));
    for (size_t i = 0; rank == 0 && i < 9; i++)
        has_reply(&outcomes[i], i / 3);
}

HANDLER(reply_to_no_call)
{
    fails(PP_ERR_STATE, "no call", pp_reply(lane, parcel, NULL, 0));
    ended++;
}

TEST(bad_calls_are_errors_and_run_no_callback, .ranks = 1, .settings = "lanes=2")
{
    const pp_handler never = note_outcome;
    pp_action plain = action_named("plain", reply_to_no_call), absent = action_named("none", NULL);
    register_callees();
    fails(PP_ERR_STATE, "pp_start", pp_call(port, 0, echo, NULL, 0, -1, never, NULL, NULL));
    fails(PP_ERR_STATE, "pp_start", pp_cancel(port, 1));
    start();
    pp_call_id id;
    ok(pp_call(port, 0, echo, NULL, 0, -1, reply_to_no_call, NULL, &id));
    ok(pp_send(port, 0, plain, NULL, 0));
    ok(pp_send(port, 0, hold, NULL, 0));
    ok(pp_quiesce(port));
    reply_to_no_call(port, held[0], NULL);
    assert_int_equal(ended, 3);

    fails(PP_ERR_ARGUMENT, "port", pp_call(NULL, 0, echo, NULL, 0, -1, never, NULL, NULL));
    fails(PP_ERR_ARGUMENT, "rank 1", pp_call(port, 1, echo, NULL, 0, -1, never, NULL, NULL));
    fails(PP_ERR_ARGUMENT, "action", pp_call(port, 0, 1, NULL, 0, -1, never, NULL, NULL));
    fails(PP_ERR_ARGUMENT, "action", pp_call(port, 0, 999, NULL, 0, -1, never, NULL, NULL));
    fails(PP_ERR_NO_ACTION, "'none'", pp_call(port, 0, absent, NULL, 0, -1, never, NULL, NULL));
    fails(PP_ERR_ARGUMENT, "data", pp_call(port, 0, echo, NULL, 1, -1, never, NULL, NULL));
    fails(PP_ERR_ARGUMENT, "timeout", pp_call(port, 0, echo, NULL, 0, -2, never, NULL, NULL));
    fails(PP_ERR_ARGUMENT, "on_reply", pp_call(port, 0, echo, NULL, 0, -1, NULL, NULL, NULL));
    fails(PP_ERR_ARGUMENT, "chunks",
          pp_post_call(port, 0, echo, NULL, 0, NULL, 1, (pp_done){0}, -1, never, NULL, NULL));
    fails(PP_ERR_ARGUMENT, "request", pp_reply(port, NULL, NULL, 0));
    fails(PP_ERR_ARGUMENT, "port", pp_reply(NULL, held[0], NULL, 0));
    fails(PP_ERR_ARGUMENT, "port", pp_cancel(NULL, id));
    fails(PP_ERR_ARGUMENT, "no call", pp_cancel(port, 0));
    fails(PP_ERR_ARGUMENT, "no call", pp_cancel(port, UINT64_MAX));
    fails(PP_ERR_ARGUMENT, "lane 1", pp_cancel(pp_lane(port, 1), id));
}
