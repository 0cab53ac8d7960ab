/* Barriers, quiescence, and what pp_close waits for. */
#include "harness/harness.h"

static void pass_barriers(void)
{
    start();
    for (long round = 1; round <= SCALED(300); round++) {
        if (random_below(100) == 0)
            pause_ms(2);
        shared[0]++;
        ok(pp_barrier(port));
        assert_in_range(shared[0], round * ranks, (round + 1) * ranks - 1);
    }
}

TEST(barrier_waits_for_both_of_two_ranks, .ranks = UP_TO(2))
{
    pass_barriers();
}

TEST(barrier_waits_for_all_of_7_ranks, .ranks = 7)
{
    pass_barriers();
}

TEST(barrier_waits_for_all_of_13_ranks_in_the_smallest_queues, .ranks = 13,
     .settings = SMALLEST_QUEUES)
{
    pass_barriers();
}

HANDLER(answer)
{
    send_numbered(lane, parcel->source, parcel->size);
}

TEST(barrier_runs_handlers_while_it_waits, .ranks = 2)
{
    traffic->then = rank == 1 ? answer : NULL;
    start();
    for (size_t i = 0; rank == 0 && i < COUNT_OF(size_by_path); i++) {
        send_numbered(port, 1, size_by_path[i]);
        await(traffic->handled == i + 1);
    }
    ok(pp_barrier(port));
}

TEST(rank_that_leaves_a_collective_owes_the_others_nothing, .ranks = 6)
{
    start();
    for (int round = 0; round < (is_small ? 4 : 20); round++) {
        ok(pp_barrier(port));
        meet();
        for (int i = 0; i < 20; i++)
            send_random(port, (int)random_below((size_t)ranks));
        ok(pp_quiesce(port));
        meet();
    }
}

/* ---- Quiescence ---- */

static pp_action hop;

/* One parcel wanders about, so at most moments every rank but one is idle. */
HANDLER(wander)
{
    static int body[MIB / 2];
    body[0] = *(const int *)parcel->data - 1;
    size_t size = random_below(20) ? sizeof(int) : size_by_path[random_below(3)] - 3;
    if (random_below(50) == 0)
        pause_ms(1);
    shared[0]++;
    if (body[0] > 0)
        ok(pp_send(lane, (int)random_below((size_t)ranks), hop, body, size));
}

TEST(quiesce_waits_for_a_parcel_that_wanders, .ranks = UP_TO(5))
{
    const int hops = 40;
    hop = action_named("hop", wander);
    start();
    for (int round = 1; round <= SCALED(50); round++) {
        if (rank == round % ranks)
            ok(pp_send(port, last - rank, hop, &hops, sizeof hops));
        ok(pp_quiesce(port));
        assert_int_equal(shared[0], round * hops);
        ok(pp_barrier(port));
    }
}

TEST(each_quiesce_covers_what_came_before_it, .ranks = UP_TO(3))
{
    start();
    for (uint64_t round = 1; round <= SCALED(300); round++) {
        send_random(port, (rank + 1) % ranks);
        ok(pp_quiesce(port));
        assert_in_range(traffic->handled, round, round + 1);
        assert_int_equal(traffic->done, traffic->posted);
    }
}

/* ---- Closing ---- */

TEST(close_delivers_everything_to_a_receiver_that_sleeps_first, .ranks = UP_TO(2))
{
    start();
    for (int i = 0; rank == 0 && i < 500; i++)
        send_numbered(port, last, 8);
    if (rank == 0)
        post_chunk(port, last, size_by_path[2]);
    if (rank == last)
        pause_ms(300);
    close_port();
    assert_int_equal(traffic->handled, rank == last ? 501 : 0);
}

TEST(close_delivers_everything_to_a_slow_receiver_that_sends_too, .ranks = 4)
{
    traffic->then = rank == last ? answer : NULL;
    start();
    if (rank == last)
        pause_ms(100);
    for (int i = 0; rank != last && i < 500; i++)
        send_random(port, last);
    close_port();
    assert_int_equal(traffic->handled, rank == last ? 500 * last : 500);
}

TEST(close_waits_for_a_parcel_that_wanders, .ranks = UP_TO(5))
{
    const int hops = 200;
    hop = action_named("hop", wander);
    start();
    if (rank == 0)
        ok(pp_send(port, last, hop, &hops, sizeof hops));
    close_port();
    assert_int_equal(shared[0], hops);
}

/* ---- A collective never waits for a rank that has left it ---- */

HANDLER(handle_slowly)
{
    pause_ms(5);
}

HANDLER(answer_at_length)
{
    for (int i = 0; i < 200; i++)
        send_numbered(lane, parcel->source, 4000);
}

static void leave_barriers_and_stay_away(pp_handler in_barrier)
{
    pp_action prod = action_named("prod", in_barrier);
    start_linked();
    for (int round = 0; round < 10; round++) {
        if (rank == 1)
            ok(pp_send(port, 0, prod, NULL, 0));
        ok(pp_flush(port));
        meet();
        if (rank == 0)
            send_numbered(port, 1, 20000);
        ok(pp_barrier(port));
        meet();
        ok(pp_quiesce(port));
        meet();
    }
}

TEST(barrier_needs_no_acknowledgement_from_a_rank_that_has_left, .ranks = 2)
{
    leave_barriers_and_stay_away(handle_slowly);
}

TEST(barrier_does_not_wait_for_what_its_handlers_send, .ranks = 2, .settings = "credit_window=256K")
{
    leave_barriers_and_stay_away(answer_at_length);
}
