/* Lanes are independent, and each may have its own thread. */
#include "harness/harness.h"

#define FOUR_LANES "lanes=4"

static int index_of(const pp_port *lane)
{
    int index = 0;
    while (pp_lane(port, index) != lane)
        index++;
    return index;
}

static void run_a_thread_a_lane(void *(*function)(void *))
{
    pthread_t threads[MAX_LANES];
    for (int i = 0; i < MAX_LANES; i++)
        threads[i] = spawn(function, pp_lane(port, i));
    for (int i = 0; i < MAX_LANES; i++)
        join(threads[i]);
}

TEST(port_has_the_lanes_that_it_asked_for, .ranks = UP_TO(2), .settings = FOUR_LANES)
{
    start();
    assert_ptr_equal(pp_lane(port, 0), port);
    assert_null(pp_lane(port, 4));
    assert_null(pp_lane(port, -1));
    for (int i = 1; i < 4; i++) {
        pp_port *lane = pp_lane(port, i);
        assert_int_equal(index_of(lane), i);
        assert_int_equal(pp_lane_count(lane), 4);
        assert_int_equal(pp_rank(lane), rank);
        assert_int_equal(pp_size(lane), ranks);
        assert_int_not_equal(pp_fd(lane), pp_fd(port));
    }
}

TEST(parcel_arrives_on_its_own_lane_while_the_others_stand_still, .ranks = UP_TO(2),
     .settings = FOUR_LANES)
{
    start();
    for (int i = MAX_LANES - 1; i >= 0; i--) {
        pp_port *lane = pp_lane(port, i);
        for (size_t path = 0; path < COUNT_OF(size_by_path); path++)
            post_chunk(lane, last - rank, size_by_path[path]);
        await_on(lane, traffic[i].handled == 3 && traffic[i].done == 3);
        ok(pp_barrier(lane));
    }
}

#define ROUNDS SCALED(500)

THREAD(exchange_with_all)
{
    pp_port *lane = argument;
    const struct traffic *mine = &traffic[index_of(lane)];
    for (int i = 0; i < ROUNDS * ranks; i++) {
        send_random(lane, i % ranks);
        assert_true(counter("parcels_sent") > (uint64_t)i);
    }
    await_on(lane, mine->handled == (uint64_t)(ROUNDS * ranks));
    ok(pp_barrier(lane));
    return NULL;
}

static void exchange_on_all_lanes(void)
{
    start();
    run_a_thread_a_lane(exchange_with_all);
    assert_int_equal(counter("parcels_sent"), MAX_LANES * ROUNDS * ranks);
    assert_int_equal(counter("parcels_handled"), MAX_LANES * ROUNDS * ranks);
}

TEST(thread_on_each_lane_keeps_that_lanes_order, .ranks = UP_TO(3), .settings = FOUR_LANES)
{
    exchange_on_all_lanes();
}

TEST(lanes_share_the_smallest_budget_without_deadlock, .ranks = UP_TO(2),
     .settings = FOUR_LANES " " SMALLEST_QUEUES)
{
    exchange_on_all_lanes();
}

THREAD(pass_barriers)
{
    atomic_long *arrivals = &shared[index_of(argument)];
    for (long round = 1; round <= SCALED(200); round++) {
        ++*arrivals;
        ok(pp_barrier(argument));
        assert_true(*arrivals >= round * ranks);
    }
    return NULL;
}

TEST(each_lane_has_its_own_barrier, .ranks = UP_TO(3), .settings = FOUR_LANES)
{
    start();
    run_a_thread_a_lane(pass_barriers);
}

TEST(wake_is_for_one_lane, .ranks = UP_TO(2), .settings = FOUR_LANES)
{
    start();
    pp_wake(pp_lane(port, 2));
    fails(PP_ERR_TIMEOUT, "", pp_wait(pp_lane(port, 1), 10));
    ok(pp_wait(pp_lane(port, 2), -1));
}

static void post_on_every_lane(void)
{
    for (int i = 0; i < MAX_LANES; i++)
        ok(try_post_numbered(pp_lane(port, i), last - rank, 8, &size_by_path[i % 3], 1));
}

TEST(quiesce_and_close_drive_every_lane, .ranks = UP_TO(2), .settings = FOUR_LANES)
{
    start();
    post_on_every_lane();
    ok(pp_quiesce(port));
    for (int i = 0; i < MAX_LANES; i++)
        assert_true(traffic[i].handled >= 1 && traffic[i].done == 1);
    post_on_every_lane();
    close_port();
    for (int i = 0; i < MAX_LANES; i++)
        assert_int_equal(traffic[i].handled, 2);
}

HANDLER(hop_to_the_next_lane)
{
    const int index = index_of(lane);
    if (++shared[index] < 5 || index < MAX_LANES - 1)
        send_numbered(pp_lane(port, (index + 1) % MAX_LANES), last - rank, size_by_path[index % 3]);
}

TEST(quiesce_follows_a_parcel_from_lane_to_lane, .ranks = UP_TO(2), .settings = FOUR_LANES)
{
    for (int i = 0; i < MAX_LANES; i++)
        traffic[i].then = hop_to_the_next_lane;
    start();
    if (rank == 0)
        send_numbered(port, last, 8);
    ok(pp_quiesce(port));
    for (int i = 0; i < MAX_LANES; i++)
        assert_int_equal(shared[i], 5);
}

TEST(ranks_with_different_numbers_of_lanes_do_not_start, .ranks = 2)
{
    close_port();
    ok(pp_open(rank == 0 ? "lanes=1" : "lanes=2", &port));
    fails(PP_ERR_CONFIG, "lanes", pp_start(port));
}
