/* Ranks agree on actions by name, in the registration barrier. */
#include "harness/harness.h"

enum { MOST_NAMES = 5000 };

static pp_action actions[MOST_NAMES];
static int times_handled[MOST_NAMES];

HANDLER(check_index)
{
    int index = *(const int *)parcel->data;
    assert_ptr_equal(user, &actions[index]);
    assert_int_equal(parcel->action, actions[index]);
    times_handled[index]++;
}

/* The names differ only at their ends, and their buffer is reused at once. */
static void register_index(int index, int length)
{
    char name[256];
    snprintf(name, sizeof name, "%0*d", length, index);
    ok(pp_register(port, name, check_index, &actions[index], &actions[index]));
}

static void send_each_action_to_the_next_rank(int count)
{
    for (int index = 0; index < count; index++)
        ok(pp_send(port, (rank + 1) % ranks, actions[index], &index, sizeof index));
    ok(pp_quiesce(port));
    for (int index = 0; index < count; index++)
        assert_int_equal(times_handled[index], 1);
}

TEST(registration_of_6052_bytes_goes_by_rendezvous, .ranks = 2,
     .settings = "rendezvous_threshold=4K")
{
    const int count = 68, length = 89;
    assert_int_equal(count * length, 6052);
    for (int index = 0; index < count; index++)
        register_index(index, length);
    ok(pp_start(port));
    assert_true(counter("rma_bytes") >= 6052);
    assert_int_equal(counter("pushed_sent"), 0);
    send_each_action_to_the_next_rank(count);
}

static void register_5000_in_this_ranks_order(void)
{
    const int strides[] = {1, 4999, 7, 1237, 2501}; /* Each is coprime with 5000. */
    for (int i = 0; i < MOST_NAMES; i++)
        register_index((i * strides[rank] + rank) % MOST_NAMES, 200);
    ok(pp_start(port));
    if (ranks > 1)
        assert_true(counter("rma_bytes") >= MOST_NAMES * 200);
    send_each_action_to_the_next_rank(MOST_NAMES);
}

TEST(ranks_agree_on_5000_long_names_in_different_orders, .ranks = UP_TO(5),
     .settings = "rendezvous_threshold=4K")
{
    register_5000_in_this_ranks_order();
}

TEST(limits_on_the_programs_parcels_do_not_stop_the_registration, .ranks = 5,
     .settings = SMALLEST_QUEUES " max_parcel_size=8 max_backlog=0")
{
    register_5000_in_this_ranks_order();
}

TEST(ranks_may_register_different_names, .ranks = 7)
{
    /* Rank r has the names r and r + 1, so each shares one with the next. */
    register_index(rank + 1, 1);
    register_index(rank, 1);
    start();
    const int mine = rank, next = rank + 1;
    if (rank < last)
        ok(pp_send(port, next, actions[next], &next, sizeof next));
    for (int peer = 0; peer < ranks; peer++)
        if (peer != rank && peer != rank - 1)
            fails(PP_ERR_NO_ACTION, "rank", pp_send(port, peer, actions[mine], &mine, sizeof mine));
    ok(pp_quiesce(port));
    assert_int_equal(times_handled[mine], rank > 0);
    assert_int_equal(times_handled[next], 0);
}

TEST(null_handler_names_an_action_that_is_only_sent, .ranks = UP_TO(2))
{
    int handled = 0, done = 0;
    pp_action action;
    ok(pp_register(port, "one way", rank == 0 ? NULL : count_into, &handled, &action));
    start_linked();
    /* These leave a frame open, so that the next meets the library's fastest path. */
    send_numbered(port, 0, 8);
    send_numbered(port, 0, 8);
    fails(PP_ERR_NO_ACTION, "one way", pp_send(port, 0, action, NULL, 0));
    fails(PP_ERR_NO_ACTION, "one way", pp_post(port, 0, action, NULL, 0, NULL, 0, counting(&done)));
    if (last > 0)
        ok(pp_send(port, last, action, NULL, 0));
    close_port();
    assert_int_equal(handled, rank == 0 ? 0 : ranks);
    assert_int_equal(done, 0);
}

TEST(names_are_compared_byte_for_byte, .ranks = UP_TO(2))
{
    const char *names[] = {"a", "A", "a ", "a\n", "ab", "\xff\"%s\\", "\xc3\xa9", "e\xcc\x81"};
    const int count = COUNT_OF(names);
    for (int i = 0; i < count; i++) {
        int index = rank == 0 ? i : count - 1 - i;
        ok(pp_register(port, names[index], check_index, &actions[index], &actions[index]));
    }
    start();
    send_each_action_to_the_next_rank(count);
}

TEST(job_with_no_actions_starts, .ranks = UP_TO(3))
{
    ok(pp_start(port));
    ok(pp_barrier(port));
    assert_int_equal(pp_size(port), ranks);
}

TEST(start_runs_no_handler_though_other_ranks_send_already, .ranks = UP_TO(8))
{
    start();
    assert_int_equal(traffic->handled, 0);
    for (int peer = last; peer >= 0; peer--)
        send_numbered(port, peer, 8);
    await(traffic->handled == (uint64_t)ranks);
}
