/* Making progress, sleeping and waking. */
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include "harness/harness.h"

TEST(progress_returns_how_many_callbacks_ran, .ranks = UP_TO(2))
{
    start_linked();
    assert_int_equal(pp_progress(port), 0);
    meet();
    for (int i = 0; i < 10; i++)
        ok(try_post_numbered(port, last - rank, 8, NULL, 0));
    assert_int_equal(traffic->handled + traffic->done, 0);
    int events = 0;
    while (traffic->handled + traffic->done < 20)
        events += pp_progress(port);
    assert_int_equal(events, 20);
}

TEST(wait_with_nothing_to_do_times_out_no_sooner_than_asked, .ranks = UP_TO(2))
{
    start_linked();
    fails(PP_ERR_TIMEOUT, "", pp_wait(port, 0));
    double before = seconds_now();
    fails(PP_ERR_TIMEOUT, "", pp_wait(port, 50));
    assert_true(seconds_now() - before >= 0.050);
    meet();
}

static _Thread_local int64_t yields;

/* Replaces libc's, for the library too. */
int sched_yield(void)
{
    yields++;
    return (int)syscall(SYS_sched_yield);
}

TEST(ranks_that_come_to_share_a_processor_yield_it, .ranks = 2)
{
    start_linked();
    int processor = sched_getcpu();
    ok(pp_broadcast(port, 0, &processor, sizeof processor));
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET((size_t)processor, &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);

    yields = 0;
    int64_t total = 0;
    for (int i = 0; i < 20000 && total == 0; i++) {
        total = yields;
        ok(pp_allreduce(port, &total, 1, PP_INT64, PP_SUM));
    }
    assert_true(total > 0);
}

TEST(parcel_on_each_path_ends_a_sleep, .ranks = 2)
{
    start();
    for (size_t i = 0; i < COUNT_OF(size_by_path); i++) {
        if (rank == 0) {
            pause_ms(20);
            send_numbered(port, 1, size_by_path[i]);
        }
        await(traffic->handled == i + 1);
        if (rank == 1)
            send_numbered(port, 0, size_by_path[i]);
    }
}

TEST(first_parcel_from_an_unconnected_rank_ends_a_sleep, .ranks = 8)
{
    start();
    for (int turn = 0; turn < ranks; turn++) {
        if (rank == turn) {
            pause_ms(10);
            send_numbered(port, (rank + 3) % ranks, 8);
        }
        if (rank == (turn + 3) % ranks)
            await(traffic->handled == 1);
        meet_making_progress();
    }
}

TEST(wake_ends_the_next_wait_and_only_that, .ranks = UP_TO(2))
{
    start_linked();
    pp_wake(port);
    pp_progress(port);
    ok(pp_wait(port, -1));
    fails(PP_ERR_TIMEOUT, "", pp_wait(port, 10));
    meet();
}

static atomic_int wakes, woken;

/* The pauses are around the time for which pp_wait spins before it sleeps. */
static void pause_at_random(void)
{
    double end = seconds_now() + (double)random_below(1 << random_below(9)) / 1e6;
    while (seconds_now() < end)
        continue;
}

THREAD(wake_in_step)
{
    while (wakes < SCALED(2000)) {
        while (woken < wakes)
            usleep(1);
        pause_at_random();
        wakes++;
        pp_wake(port);
    }
    return NULL;
}

TEST(no_wake_from_another_thread_is_lost, .ranks = UP_TO(2))
{
    start_linked();
    if (rank == 0) {
        pthread_t thread = spawn(wake_in_step, NULL);
        for (; woken < SCALED(2000); woken++)
            await(wakes > woken);
        join(thread);
    }
}

static void wake_on_signal(UNUSED int number)
{
    pp_wake(port);
}

static void ignore_signal(UNUSED int number)
{
}

/* Without SA_RESTART, so that every system call may be interrupted. */
static void set_timer(void (*handler)(int), long microseconds)
{
    const struct timeval period = {0, microseconds};
    assert_int_equal(sigaction(SIGALRM, &(struct sigaction){.sa_handler = handler}, NULL), 0);
    assert_int_equal(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL), 0);
}

TEST(signal_handler_may_wake, .ranks = UP_TO(2))
{
    start_linked();
    set_timer(wake_on_signal, 1000);
    for (int i = 0; i < 50; i++)
        ok(pp_wait(port, -1));
    set_timer(SIG_IGN, 0);
}

TEST(signals_disturb_neither_a_wait_nor_traffic, .ranks = UP_TO(2))
{
    start_linked();
    set_timer(ignore_signal, 1000);
    double before = seconds_now();
    fails(PP_ERR_TIMEOUT, "", pp_wait(port, 30));
    assert_true(seconds_now() - before >= 0.030);
    meet();
    for (int i = 0; i < SCALED(2000); i++)
        send_random(port, last - rank);
    await(traffic->handled == SCALED(2000));
    close_port();
    set_timer(SIG_IGN, 0);
}

static void play_ping_pong(void (*await_parcels)(uint64_t))
{
    start();
    for (uint64_t round = 1; round <= SCALED(2000); round++) {
        if (rank == 1)
            await_parcels(round);
        pause_at_random();
        send_numbered(port, 1 - rank, round % 100 ? 8 : size_by_path[round / 100 % 3]);
        if (rank == 0)
            await_parcels(round);
    }
}

static void await_in_pp_wait(uint64_t parcels)
{
    await(traffic->handled == parcels);
}

TEST(wait_loses_no_parcel_that_comes_as_it_falls_asleep, .ranks = 2)
{
    play_ping_pong(await_in_pp_wait);
}

/* ---- The descriptor ---- */

static bool is_readable(int timeout_ms)
{
    return poll(&(struct pollfd){pp_fd(port), POLLIN, 0}, 1, timeout_ms) == 1;
}

static void arm(void)
{
    pp_status status;
    while ((status = pp_arm(port)) == PP_AGAIN)
        pp_progress(port);
    ok(status);
}

static void await_in_epoll(uint64_t parcels)
{
    struct epoll_event event = {EPOLLIN, {0}};
    int epoll = epoll_create1(0);
    assert_int_equal(epoll_ctl(epoll, EPOLL_CTL_ADD, pp_fd(port), &event), 0);
    for (HERE("epoll"); traffic->handled < parcels || traffic->done < traffic->posted;) {
        if (pp_arm(port) == PP_OK)
            assert_int_equal(TEMP_FAILURE_RETRY(epoll_wait(epoll, &event, 1, -1)), 1);
        pp_progress(port);
    }
    close(epoll);
}

TEST(epoll_loop_loses_no_parcel, .ranks = 2)
{
    play_ping_pong(await_in_epoll);
}

TEST(epoll_loop_alone_makes_links_and_transfers, .ranks = UP_TO(4))
{
    start();
    for (int peer = 0; peer < ranks; peer++)
        ok(try_post_numbered(port, peer, 8, &size_by_path[2], 1));
    await_in_epoll((uint64_t)ranks);
}

TEST(armed_descriptor_is_quiet_when_idle_and_readable_after_a_wake, .ranks = UP_TO(2))
{
    start_linked();
    for (int round = 0; round < 3; round++) {
        /* It may stir for the library's own business, but not for ever. */
        int stirs = 0;
        for (arm(); is_readable(20); arm()) {
            assert_true(stirs++ < 100);
            pp_progress(port);
        }
        pp_wake(port);
        assert_true(is_readable(60000));
        pp_progress(port);
    }
    meet();
}

TEST(arm_does_not_let_a_rank_sleep_on_a_parcel_that_is_here, .ranks = UP_TO(2))
{
    start_linked();
    ok(try_post_numbered(port, last - rank, 8, NULL, 0));
    meet();
    pp_status status = pp_arm(port);
    assert_int_equal(traffic->handled, 0);
    assert_true(status == PP_AGAIN || (status == PP_OK && is_readable(60000)));
}
