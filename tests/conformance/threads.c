/* With threads=multi, any thread may wait and make progress on a lane, beside any other. */
#include <sched.h>
#include <sys/resource.h>

#include "harness/harness.h"

TEST(threads_is_single_or_multi, .ranks = 1)
{
    pp_port *other;
    fails(PP_ERR_CONFIG, "single or multi", pp_open("threads=4", &other));
    fails(PP_ERR_CONFIG, "single or multi", pp_open("threads=multiple", &other));
    ok(pp_open("threads=Multi", &other));
    ok(pp_close(other));
}

static atomic_bool must_stop;
static atomic_int stamps;
static pp_action plain;

HANDLER(count_stamp)
{
    stamps++;
}

THREAD(keep_posting)
{
    static const char bytes[300 * KIB];
    while (!must_stop)
        if (pp_post(port, last, plain, NULL, 0, &(pp_chunk){bytes, sizeof bytes}, 1,
                    (pp_done){0}) == PP_AGAIN)
            ok(pp_wait(port, -1));
    return NULL;
}

TEST(flush_ends_while_another_thread_keeps_sending, .ranks = UP_TO(2), .settings = MULTI)
{
    plain = action_named("plain", count_stamp);
    start();
    if (rank != 0)
        return;
    pthread_t thread = spawn(keep_posting, NULL);
    while (counter("parcels_sent") < 100)
        pause_ms(1);
    for (int i = 0; i < 3; i++)
        ok(pp_flush(port));
    must_stop = true;
    pp_wake(port);
    join(thread);
}

/* ---- Beside a long handler ---- */

enum { IS_INSIDE, MAY_LEAVE };

HANDLER(stay_until_told)
{
    shared[IS_INSIDE] = true;
    while (!shared[MAY_LEAVE])
        pause_ms(1);
    stamps++;
}

THREAD(await_a_stamp)
{
    await(stamps > 0);
    return NULL;
}

static pthread_t hold_a_thread_in_a_handler(pp_action stay)
{
    ok(pp_send(port, rank, stay, NULL, 0));
    pthread_t thread = spawn(await_a_stamp, NULL);
    while (HERE("await the handler"), !shared[IS_INSIDE])
        pause_ms(1);
    return thread;
}

TEST(progress_returns_at_once_while_another_thread_polls, .ranks = 1, .settings = MULTI)
{
    pp_action stay = action_named("stay", stay_until_told);
    start();
    pthread_t thread = hold_a_thread_in_a_handler(stay);
    send_numbered(port, rank, 8);
    assert_int_equal(pp_progress(port), 0);
    fails(PP_ERR_TIMEOUT, "", pp_wait(port, 5));
    assert_int_equal(traffic->handled, 0);
    shared[MAY_LEAVE] = true;
    join(thread);
    await(traffic->handled == 1);
}

TEST(long_handler_does_not_hold_up_another_threads_parcels, .ranks = 2, .settings = MULTI)
{
    pp_action stay = action_named("stay", stay_until_told);
    start_linked();
    if (rank == 1) {
        await(traffic->handled == 10);
        shared[MAY_LEAVE] = true;
        return;
    }
    pthread_t thread = hold_a_thread_in_a_handler(stay);
    for (int i = 0; i < 10; i++)
        send_numbered(port, 1, 8);
    pp_progress(port);
    join(thread);
}

/* ---- Many waiters ---- */

enum { WAITERS = 3 };
#define ROUNDS SCALED(1000)
static atomic_int arrivals, wakes;

/* The last to see a round begins the next: by a parcel, or by pp_wake. */
THREAD(wait_for_each_round)
{
    for (int round = 0; round < ROUNDS; round++) {
        if (++arrivals == (round + 1) * WAITERS) {
            if (round % 50 == 0)
                pause_ms(1);
            if (round % 3 == 0) {
                wakes++;
                pp_wake(port);
            } else {
                ok(pp_send(port, rank == 0 ? last : rank, plain, NULL, 0));
            }
        }
        await(stamps + wakes > round);
    }
    return NULL;
}

HANDLER(count_or_bounce)
{
    if (rank == 0)
        stamps++;
    else
        check_ok(pp_send(lane, 0, plain, NULL, 0));
}

TEST(every_waiter_learns_of_each_event_and_wake, .ranks = UP_TO(2), .settings = MULTI)
{
    plain = action_named("plain", count_or_bounce);
    start();
    if (rank == 0)
        run_threads(wait_for_each_round, WAITERS);
}

THREAD(await_a_stamp_or_send_it)
{
    if (++arrivals == 100) {
        pause_ms(20);
        ok(pp_send(port, rank, plain, NULL, 0));
    }
    return await_a_stamp(NULL);
}

TEST(hundred_threads_may_sleep_on_one_lane, .ranks = 1, .settings = MULTI)
{
    plain = action_named("plain", count_stamp);
    start();
    run_threads(await_a_stamp_or_send_it, 100);
}

TEST(event_that_another_thread_handled_ends_the_next_wait_and_only_that, .ranks = 1,
     .settings = MULTI)
{
    plain = action_named("plain", count_stamp);
    start();
    ok(pp_send(port, rank, plain, NULL, 0));
    join(spawn(await_a_stamp, NULL));
    assert_int_equal(pp_progress(port), 0);
    ok(pp_wait(port, -1));
    fails(PP_ERR_TIMEOUT, "", pp_wait(port, 5));
}

THREAD(wait_until_stopped)
{
    await_on(pp_lane(port, (int)(size_t)argument), must_stop);
    return NULL;
}

static void stop(const pthread_t *threads, int count)
{
    must_stop = true;
    for (int i = 0; i < pp_lane_count(port); i++)
        pp_wake(pp_lane(port, i));
    for (int i = 0; i < count; i++)
        join(threads[i]);
}

TEST(sleeper_misses_nothing_after_another_thread_used_its_lane, .ranks = 2, .settings = MULTI)
{
    plain = action_named("plain", count_stamp);
    start_linked();
    pthread_t sleeper = spawn(wait_until_stopped, NULL);
    for (int round = 1; round <= 10; round++) {
        pause_ms(2);
        pp_progress(port);
        meet();
        /* Only the sleeper is left to send the end of this burst, and to take the peer's. */
        for (int i = 0; rank == round % 2 && i < 10; i++)
            ok(pp_send(port, 1 - rank, plain, NULL, 0));
        while (HERE("await the burst"), rank != round % 2 && stamps < (round + 1) / 2 * 10)
            pause_ms(1);
        meet();
    }
    stop(&sleeper, 1);
}

/* Not the background thread's, which wakes every millisecond while a lock's holder is preempted. */
static long sleeps_so_far(void)
{
    struct rusage usage;
    assert_int_equal(getrusage(RUSAGE_SELF, &usage), 0);
    return usage.ru_nvcsw - (long)background_switches();
}

TEST(idle_waiters_do_not_keep_each_other_awake, .ranks = UP_TO(2), .settings = MULTI)
{
    start_linked();
    const pthread_t threads[] = {spawn(wait_until_stopped, NULL), spawn(wait_until_stopped, NULL)};
    pause_ms(20);
    const long before = sleeps_so_far();
    pp_progress(port);
    fails(PP_ERR_TIMEOUT, "", pp_wait(port, 100));
    assert_true(sleeps_so_far() - before <= 100);
    stop(threads, 2);
    meet();
}

/* ---- Across lanes ---- */

enum { TOKENS = 8 };
#define HOPS SCALED(1000)

static pp_port *other_lane(const pp_port *lane)
{
    return pp_lane(port, lane == port);
}

DONE(pass_on_when_done);

/* Every other hop is made by a `done`, of which the counts of parcels know nothing. */
static void hop(pp_port *lane, int left)
{
    shared[0]++;
    if (--left == 0)
        return;
    const int none = 0;
    const pp_done done = {pass_on_when_done, (void *)(intptr_t)left};
    if (left % 2)
        check_ok(pp_send(other_lane(lane), (rank + 1) % ranks, plain, &left, sizeof left));
    else
        check_ok(pp_post(other_lane(lane), rank, plain, &none, sizeof none, NULL, 0, done));
}

DONE(pass_on_when_done)
{
    hop(lane, (int)(intptr_t)user);
}

HANDLER(pass_on)
{
    if (*(const int *)parcel->data > 0)
        hop(lane, *(const int *)parcel->data);
}

THREAD(poll_until_stopped)
{
    while (!must_stop)
        if (pp_progress(argument) == 0)
            sched_yield();
    return NULL;
}

static void quiesce_beside_other_threads(void)
{
    plain = action_named("plain", pass_on);
    start();
    const pthread_t threads[] = {spawn(wait_until_stopped, (void *)1),
                                 spawn(poll_until_stopped, port)};
    for (int round = 1; round <= 3; round++) {
        for (int i = 0; i < TOKENS; i++)
            ok(pp_send(pp_lane(port, i % 2), rank, plain, &(int){HOPS}, sizeof(int)));
        ok(pp_quiesce(port));
        assert_int_equal(shared[0], round * ranks * TOKENS * HOPS);
        meet();
    }
    stop(threads, 2);
}

TEST(callbacks_send_on_each_others_lanes_and_quiesce_follows_them, .ranks = UP_TO(2),
     .settings = MULTI " lanes=2")
{
    quiesce_beside_other_threads();
}

TEST(quiesce_follows_them_beside_progress_threads_too, .ranks = UP_TO(2),
     .settings = "progress_threads=2 lanes=2")
{
    quiesce_beside_other_threads();
}
