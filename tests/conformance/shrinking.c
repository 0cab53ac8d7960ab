/* pp_group_shrink, and a new process that takes the place of a dead one. */
#include <unistd.h>

#include "harness/group.h"
#include "harness/service.h"

static pp_group *shrink(pp_group *group, uint64_t *step, int timeout_ms)
{
    pp_group *survivors;
    ok(pp_group_shrink(group, step, timeout_ms, &survivors));
    pp_group_close(group);
    return survivors;
}

TEST(healthy_group_keeps_its_members_and_ends_its_collectives, .ranks = 3)
{
    struct ending ending = {0};
    start();
    pp_group *group = group_of_first(3, 0), *survivors, *again;
    uint64_t step = 9 - (uint64_t)rank;
    if (rank == 0)
        collect_fails(PP_ERR_PEER_LOST, "has called pp_group_shrink", pp_post_barrier, group);
    if (rank == 1)
        pp_post_barrier(group, ending_in(&ending));
    ok(pp_group_shrink(group, &step, -1, &survivors));
    assert_int_equal(step, 7);
    assert_int_equal(pp_group_size(survivors), 3);
    assert_true(!ending.has_come || ending.status == PP_ERR_PEER_LOST);
    collect_fails(PP_ERR_STATE, "pp_group_shrink", pp_post_barrier, group);
    fails(PP_ERR_STATE, "already", pp_group_shrink(group, &step, -1, &again));
    check_group_works(survivors, 20000);
}

/* Ranks die in the middle of steps, until one is left, which is no majority. */
TEST(survivors_agree_on_the_members_and_the_step_after_each_death, .ranks = 6)
{
    static const int order_of_death[] = {0, 4, 2, 1, 5};
    enum { STEPS_A_DEATH = 10, FIRST_RESULT = 10 };
    static uint32_t values[30000];
    start();
    pp_group *group = group_of_first(ranks, 0);
    for (uint64_t step = 0; pp_group_size(group) > 1;) {
        const int deaths = ranks - pp_group_size(group);
        struct ending ending = {0};
        const pp_status posted =
            pp_post_allreduce(group, values, values, step % 2 ? 1 : COUNT_OF(values), PP_UINT32,
                              PP_SUM, ending_in(&ending));
        if (rank == order_of_death[deaths] &&
            step >= (uint64_t)(deaths + 1) * STEPS_A_DEATH + (uint64_t)deaths % 2) {
            pp_progress(port);
            _exit(0);
        }
        if (finish_posted(posted, &ending) == PP_OK) {
            step++;
            continue;
        }
        const uint64_t own_step = step;
        group = shrink(group, &step, -1);
        assert_int_equal(pp_group_size(group), ranks - deaths - 1);
        assert_in_range(step, own_step - 1, own_step);
        long agreed = 0;
        atomic_compare_exchange_strong(&shared[FIRST_RESULT + deaths], &agreed, (long)step);
        assert_true(agreed == 0 || agreed == (long)step);
        for (int i = 1; i < pp_group_size(group); i++)
            assert_true(pp_group_peer(group, i - 1) < pp_group_peer(group, i));
    }
    assert_int_equal(rank, 3);
    close_after_loss();
}

TEST(member_that_calls_too_late_is_left_out, .ranks = 3)
{
    register_service();
    start();
    for (int late = 0; late < 2; late++) {
        pp_group *group = group_of_first(3, (uint64_t)late), *survivors;
        uint64_t step = (uint64_t)rank;
        meet_making_progress();
        if (rank != late) {
            /* Rank 2 answers from inside pp_group_shrink, so it has called before the time starts.
             */
            if (rank != 2)
                ok(echo_on(port, 2, 8));
            survivors = shrink(group, &step, rank == 2 ? -1 : SLOWED(100));
            assert_int_equal(pp_group_size(survivors), 2);
            assert_int_equal(step, 1 - late);
            check_group_works(survivors, 1);
        }
        meet_making_progress();
        if (rank == late)
            fails(PP_ERR_TIMEOUT, "without this one",
                  pp_group_shrink(group, &step, -1, &survivors));
    }
}

TEST(minority_of_living_members_fails, .ranks = 3)
{
    start();
    pp_group *group = group_of_first(3, 0), *survivors;
    uint64_t step = 5;
    if (rank == 0) {
        fails(PP_ERR_PEER_LOST, "too few", pp_group_shrink(group, &step, 0, &survivors));
        assert_true(!survivors && step == 5);
    }
    meet_making_progress();
}

TEST(members_that_close_the_group_or_the_port_are_not_waited_for, .ranks = 3)
{
    start();
    pp_group *group = group_of_first(3, 0);
    if (rank == 0)
        pp_group_close(group);
    if (rank == 2)
        assert_int_equal(pp_group_size(shrink(group, &(uint64_t){0}, -1)), 1);
}

HANDLER(interrupt_lane)
{
    pp_interrupt(lane);
}

TEST(interrupted_member_is_left_out, .ranks = 3)
{
    const pp_action interrupter = action_named("interrupt", interrupt_lane);
    start();
    pp_group *group = group_of_first(3, 0), *survivors;
    uint64_t step = 0;
    if (rank == 0) {
        ok(pp_send(port, 0, interrupter, NULL, 0));
        fails(PP_ERR_CANCELED, "interrupted", pp_group_shrink(group, &step, -1, &survivors));
        send_numbered(port, 1, 8);
        send_numbered(port, 2, 8);
    } else {
        await(traffic->handled == 1);
        assert_int_equal(pp_group_size(shrink(group, &step, -1)), 2);
    }
}

/* Ranks 0 to 2 each run alone, and connect to those before them. Rank 3 is the new process. */
TEST(new_process_takes_the_place_of_a_dead_one, .ranks = 4)
{
    int peers[4];
    start_alone();
    if (rank == 3)
        poll_until(shared[0] == 2);
    if (rank == 2)
        address_of(1);
    for (int i = 0; i < rank; i++)
        peers[i] = rank == 3 && i == 1 ? -1 : connect_to(i);
    peers[rank] = 0;
    if (rank < 3) {
        listen_here();
        await(seen.connected == 2 - rank);
        /* Numbers are given in turn, and rank 2 connects only after rank 1 has. */
        for (int i = rank + 1; i < 3; i++)
            peers[i] = i;
        pp_group *group;
        ok(pp_group_open(port, peers, 3, 0, &group));
        check_group_works(group, 20000);
        shared[1]++;
        poll_until(shared[1] == 3);
        if (rank == 1)
            _exit(0);
        uint64_t step = 0;
        assert_int_equal(collect(pp_post_barrier, group), PP_ERR_PEER_LOST);
        group = shrink(group, &step, -1);
        assert_int_equal(pp_group_size(group), 2);
        shared[0]++;
        await(seen.connected == 3 - rank);
        peers[3] = seen.last_connected;
    }
    pp_group *group;
    ok(pp_group_open(port, (int[]){peers[0], peers[3], peers[2]}, 3, 1, &group));
    check_group_works(group, 20000);
}
