/* A call costs the same however many are outstanding. Time is counted as the processor's. */
#include "harness/asking.h"
#include "system/clock.h"

enum { FEW = 100, TRIES = 5 };
#define MANY SCALED(MOST_HELD)

static pp_call_id ids[MOST_HELD];
static int by_status[PP_ERR_PEER_LOST + 1];

HANDLER(count_by_status)
{
    by_status[parcel->status]++;
    ended++;
}

static uint64_t processor_nanoseconds(void)
{
    return ppi_clock_read(CLOCK_THREAD_CPUTIME_ID);
}

/* Most deadlines are in no order, from minutes to days, and some run out at once. */
static int timeout_for(int index)
{
    return index % 10 == 0 ? 0 : index % 10 < 3 ? -1 : 600000 + (int)random_below(100000000);
}

static void call_many(int count)
{
    for (int i = 0; i < count; i++)
        check_ok(pp_call(port, last, hold, &i, sizeof i, timeout_for(i), count_by_status, NULL,
                         &ids[i]));
}

/* From both ends of the order, so that a search from either would show. */
static int from_both_ends(int step, int count)
{
    return step % 2 ? step / 2 : count - 1 - step / 2;
}

static void cancel_some(int count)
{
    for (int step = 0; step < count; step++)
        if (from_both_ends(step, count) % 10 >= 8)
            check_ok(pp_cancel(port, ids[from_both_ends(step, count)]));
}

static void answer_last(int count)
{
    held_count -= count;
    for (int step = 0; step < count; step++)
        answer_held(port, held_count + from_both_ends(step, count));
}

TEST(a_hundred_thousand_calls_are_outstanding_and_each_ends_its_own_way, .ranks = UP_TO(2))
{
    register_callees();
    start();
    if (rank == 0) {
        call_many(MANY);
        await(ended == MANY / 10);
        cancel_some(MANY);
    }
    ok(pp_quiesce(port));
    assert_int_equal(held_count, rank == last ? MANY : 0);
    answer_last(held_count);
    ok(pp_quiesce(port));
    if (rank == 0) {
        assert_int_equal(by_status[PP_ERR_TIMEOUT], MANY / 10);
        assert_int_equal(by_status[PP_ERR_CANCELED], MANY / 10 * 2);
        assert_int_equal(by_status[PP_OK], MANY / 10 * 7);
    }
}

/* Of one call, from its making to its end, when `total` are made in batches. */
static uint64_t cost_in_batches(int batch, int total)
{
    const uint64_t before = processor_nanoseconds();
    for (int made = 0; made < total; made += batch) {
        const int expected = held_count + batch;
        ended = 0;
        call_many(batch);
        while (held_count < expected)
            pp_progress(port);
        cancel_some(batch);
        answer_last(batch);
        while (ended < batch)
            pp_progress(port);
    }
    return (processor_nanoseconds() - before) / (uint64_t)total;
}

/* The tries lie apart, so that one busy moment of the machine's does not cover them all. */
static uint64_t least_cost(int batch, int total)
{
    uint64_t least = UINT64_MAX;
    for (int i = 0; i < TRIES; i++) {
        pause_ms(50);
        const uint64_t cost = cost_in_batches(batch, total);
        least = cost < least ? cost : least;
    }
    return least;
}

static uint64_t least_cost_of_few(void)
{
    return least_cost(FEW, 100 * FEW);
}

TEST(call_costs_no_more_beside_100000_others, .ranks = 1)
{
    register_callees();
    start();
    const uint64_t alone = least_cost_of_few();
    call_many(MANY - FEW);
    await(held_count == MANY - FEW && ended == FEW + (MANY - FEW) / 10);
    assert_in_range(least_cost_of_few(), 1, 3 * alone);
}

/* These do not fit the caches, and fault their memory in. A search would cost 1,000 times more. */
TEST(ending_100000_calls_takes_no_search, .ranks = 1)
{
    register_callees();
    start();
    const uint64_t among_few = least_cost_of_few();
    assert_in_range(least_cost(MANY, MANY), 1, 20 * among_few);
}
