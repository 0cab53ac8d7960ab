/* Every kind of operation at once, between all ranks, while connections break. */
#include "harness/region.h"

enum { WORKERS = 4, SLOT = 1200 * KIB };
#define ROUNDS (is_scaled ? 4U : 14U)
#define WIDE (UINT64_C(1) << 63)

/* It goes round and round with one rank, each step from the callback of the one before: it puts,
 * gets that back, adds to a counter, and calls. */
static struct worker {
    int target, index;
    unsigned round;
    uint8_t *bytes;
    uint64_t previous, least_previous;
} workers[MAX_RANKS][WORKERS];

static struct region region;
static pp_action echo, begin;
static unsigned signals_from[MAX_RANKS][WORKERS];
static atomic_int unfinished;
static bool breaks_connections;

/* The region opens with the counter. */
static size_t offset_of(int source, int index)
{
    return 64 + (size_t)(source * WORKERS + index) * SLOT;
}

static size_t size_in(unsigned round, int index)
{
    const size_t sizes[] = {8, 0, 70 * KIB, 65, FRAME_ACCESS + 1, 3, is_small ? 20000 : SLOT - 1};
    return sizes[(round + 3 * (unsigned)index) % COUNT_OF(sizes)];
}

static void perhaps_break(void)
{
    if (breaks_connections && random_below(40) == 0)
        reset_connections();
}

static void start_round(pp_port *lane, struct worker *worker);

HANDLER(after_call)
{
    struct worker *worker = user;
    ok(parcel->status);
    assert_int_equal(parcel->size, size_in(worker->round, worker->index));
    check_pattern(parcel->data, parcel->size, worker->round);
    if (++worker->round < ROUNDS)
        start_round(lane, worker);
    else
        unfinished--;
}

DONE(after_atomic)
{
    struct worker *worker = user;
    ok(status);
    assert_in_range(worker->previous, worker->least_previous,
                    (unsigned)ranks * WORKERS * ROUNDS - 1);
    worker->least_previous = worker->previous + 1;
    ok(pp_call(lane, worker->target, echo, worker->bytes, size_in(worker->round, worker->index), -1,
               after_call, worker, NULL));
    perhaps_break();
}

DONE(after_get)
{
    struct worker *worker = user;
    ok(status);
    check_pattern(worker->bytes, size_in(worker->round, worker->index), worker->round);
    ok(pp_atomic(lane, &region.of[worker->target], 0, PP_ATOMIC_ADD, 1, 0, &worker->previous,
                 (pp_done){after_atomic, worker}));
    perhaps_break();
}

DONE(after_put)
{
    struct worker *worker = user;
    const size_t size = size_in(worker->round, worker->index);
    ok(status);
    memset(worker->bytes, 0, size);
    ok(pp_get(lane, &region.of[worker->target], offset_of(rank, worker->index), worker->bytes, size,
              (pp_done){after_get, worker}));
    perhaps_break();
}

/* Odd rounds have a signal, and every other one of those is too wide to travel with the write. */
static void start_round(pp_port *lane, struct worker *worker)
{
    const pp_remote *remote = &region.of[worker->target];
    const unsigned round = worker->round;
    const size_t offset = offset_of(rank, worker->index), size = size_in(round, worker->index);
    const uint64_t value = (round % 4 == 3 ? WIDE : 0) + round * WORKERS + (unsigned)worker->index;
    const pp_done done = {after_put, worker};
    fill_pattern(worker->bytes, size, round);
    ok(round % 2 ? pp_put_signal(lane, remote, offset, worker->bytes, size, value, done)
                 : pp_put(lane, remote, offset, worker->bytes, size, done));
    perhaps_break();
}

SIGNAL(check_signal)
{
    const int index = (int)(value % WORKERS);
    const unsigned round = 2 * signals_from[source][index]++ + 1;
    assert_int_equal(value, (round % 4 == 3 ? WIDE : 0) + round * WORKERS + (unsigned)index);
    check_pattern(region.data + offset_of(source, index), size_in(round, index), round);
    perhaps_break();
}

HANDLER(send_back)
{
    ok(pp_reply(lane, parcel, parcel->data, parcel->size));
}

HANDLER(start_workers)
{
    for (int target = 0; target < ranks; target++)
        for (int index = 0; index < WORKERS; index++) {
            workers[target][index] = (struct worker){target, index, .bytes = allocate(SLOT)};
            start_round(lane, &workers[target][index]);
        }
}

/* The sum is large enough to go in segments. */
static bool is_any_rank_unfinished(void)
{
    static int64_t counts[8192];
    const int64_t mine = unfinished;
    for (size_t i = 0; i < COUNT_OF(counts); i++)
        counts[i] = mine;
    ok(pp_allreduce(port, counts, COUNT_OF(counts), PP_INT64, PP_SUM));
    assert_int_equal(counts[0], counts[COUNT_OF(counts) - 1]);
    return counts[0] > 0;
}

static void mix(enum memory memory)
{
    echo = action_named("echo", send_back);
    begin = action_named("begin", start_workers);
    start();
    open_region(&region, memory, offset_of(ranks, 0), PP_READ | PP_WRITE, check_signal, NULL);
    ok(pp_barrier(port));
    unfinished = ranks * WORKERS;
    ok(pp_send(port, rank, begin, NULL, 0));
    while (is_any_rank_unfinished())
        pp_wait(port, 1);
    ok(pp_quiesce(port));

    assert_int_equal(*(uint64_t *)(void *)region.data, (unsigned)ranks * WORKERS * ROUNDS);
    for (int peer = 0; peer < ranks; peer++)
        for (int index = 0; index < WORKERS; index++) {
            assert_int_equal(signals_from[peer][index], ROUNDS / 2);
            free(workers[peer][index].bytes);
        }
    close_region(&region);
}

TEST(all_operations_mix_through_broken_connections, .ranks = UP_TO(3))
{
    breaks_connections = true;
    mix(FROM_MALLOC);
}

TEST(all_operations_mix_in_the_smallest_queues, .ranks = UP_TO(2), .settings = SMALLEST_QUEUES)
{
    breaks_connections = true;
    mix(FROM_PP_ALLOC);
}

TEST(all_operations_mix_on_a_progress_thread, .ranks = UP_TO(2), .settings = "progress_threads=1")
{
    mix(FROM_PP_ALLOC);
}
