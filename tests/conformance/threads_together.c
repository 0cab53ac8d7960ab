/* Calls, one-sided memory and collectives, from several threads at once and beside progress
 * threads. */
#include "harness/region.h"

enum { WORKERS = 3, BLOCK = 20 * KIB };
#define ROUNDS SCALED(300)

static struct region common;
static pp_action square, square_later;
static atomic_int signals;

/* The workers take both lanes in turn, so each lane has several of them. */
static pp_port *lane_for(int round)
{
    return pp_lane(port, round % 2);
}

/* ---- Calls ---- */

HANDLER(reply_now)
{
    const long number = *(const long *)parcel->data;
    check_ok(pp_reply(lane, parcel, &(long){number * number}, sizeof number));
}

THREAD(reply_and_release)
{
    const pp_parcel *request = argument;
    reply_now(lane_for((int)*(const long *)request->data / 2), request, NULL);
    pp_release(port, request);
    return NULL;
}

/* The thread replies while this handler is still running. */
HANDLER(reply_from_another_thread)
{
    const pp_parcel *kept;
    check_ok(pp_keep(lane, parcel, &kept));
    join(spawn(reply_and_release, (void *)kept));
}

HANDLER(store_reply)
{
    check_ok(parcel->status);
    *(atomic_long *)user = *(const long *)parcel->data;
}

static void call(int round)
{
    const long number = round + 1;
    atomic_long answer = 0;
    ok(pp_call(lane_for(round), last - rank, round % 10 ? square : square_later, &number,
               sizeof number, round % 3 ? -1 : 3600 * 1000, store_reply, &answer, NULL));
    await_on(lane_for(round), answer != 0);
    assert_int_equal(answer, number * number);
}

/* ---- Memory ---- */

SIGNAL(count_signal)
{
    signals++;
}

DONE(set_flag)
{
    check_ok(status);
    *(atomic_bool *)user = true;
}

#define finish(lane, function, ...)                                                 \
    do {                                                                            \
        atomic_bool is_done = false;                                                \
        insist(lane, function(lane, __VA_ARGS__, ((pp_done){set_flag, &is_done}))); \
        await_on(lane, is_done);                                                    \
    } while (0)

/* The first word is a sum, and then each worker has a block for each lane: ThreadSanitizer would
 * not see that two lanes take turns at one, as only the other process orders them. */
static void put_and_get(int worker, int round)
{
    pp_port *lane = lane_for(round);
    const pp_remote *theirs = &common.of[last - rank];
    const size_t size = round % 4 < 2 ? 8 : BLOCK,
                 offset = 8 + (size_t)(2 * worker + round % 2) * BLOCK;
    uint8_t block[BLOCK];
    fill_pattern(block, size, (uint64_t)round);
    finish(lane, pp_put_signal, theirs, offset, block, size, 1);
    memset(block, 0, size);
    finish(lane, pp_get, theirs, offset, block, size);
    check_pattern(block, size, (uint64_t)round);
    finish(lane, pp_atomic, theirs, 0, PP_ATOMIC_ADD, 1, 0, NULL);
}

/* One lane has met the region, and the other withdraws it. */
static void expose_and_withdraw(int round)
{
    uint64_t word = 0;
    pp_remote remote;
    ok(pp_expose(port, &word, sizeof word, PP_WRITE, NULL, NULL, &remote));
    finish(lane_for(round), pp_atomic, &remote, 0, PP_ATOMIC_ADD, 7, 0, NULL);
    ok(pp_withdraw(lane_for(round + 1), &remote));
    assert_int_equal(word, 7);
}

/* ---- All at once ---- */

THREAD(work)
{
    for (int round = 0; round < ROUNDS; round++) {
        call(round);
        put_and_get((int)(size_t)argument, round);
        if (round % 15 == 0)
            expose_and_withdraw(round);
    }
    return NULL;
}

static void reduce(size_t count)
{
    int64_t *values = allocate(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = (int64_t)i + rank;
    ok(pp_allreduce(port, values, count, PP_INT64, PP_MAX));
    for (size_t i = 0; i < count; i++)
        assert_int_equal(values[i], (int64_t)i + last);
    free(values);
}

static void do_it_all(enum memory memory)
{
    square = action_named("square", reply_now);
    square_later = action_named("square later", reply_from_another_thread);
    start();
    open_region(&common, memory, 8 + 2 * WORKERS * BLOCK, PP_READ | PP_WRITE, count_signal, NULL);
    pthread_t workers[WORKERS];
    for (size_t i = 0; i < WORKERS; i++)
        workers[i] = spawn(work, (void *)i);
    for (int round = 0; round < ROUNDS / 3; round++)
        reduce(round % 10 ? 1 : 100000);
    for (size_t i = 0; i < WORKERS; i++)
        join(workers[i]);
    ok(pp_quiesce(port));
    assert_int_equal(signals, WORKERS * ROUNDS);
    assert_int_equal(*(uint64_t *)(void *)common.data, WORKERS * ROUNDS);
    close_region(&common);
}

TEST(on_memory_from_malloc, .ranks = UP_TO(2), .settings = "lanes=2 progress_threads=1")
{
    do_it_all(FROM_MALLOC);
}

TEST(on_memory_from_pp_alloc, .ranks = UP_TO(2), .settings = "lanes=2 progress_threads=2")
{
    do_it_all(FROM_PP_ALLOC);
}
