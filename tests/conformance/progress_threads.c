/* Progress threads handle parcels, so that the program need not. */
#include <dirent.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>

#include "harness/harness.h"

#define ONE "progress_threads=1"

/* The program computes, and calls nothing of the library's. */
#define compute_until(condition)                            \
    while (HERE("compute until " #condition), !(condition)) \
    pause_ms(1)

static atomic_int handled, dones;
static pp_action counted;
static pthread_t main_thread;

HANDLER(count_parcel)
{
    handled++;
}

DONE(count_done)
{
    check_ok(status);
    dones++;
}

static void start_with_handler(pp_handler handler)
{
    main_thread = pthread_self();
    counted = action_named("counted", handler);
    start();
}

static void post_on_each_path_and_lane(void)
{
    static const char bytes[3 * MIB];
    for (int i = 0; i < pp_lane_count(port); i++)
        for (size_t path = 0; path < COUNT_OF(size_by_path); path++)
            ok(pp_post(pp_lane(port, i), last - rank, counted, NULL, 0,
                       &(pp_chunk){bytes, size_by_path[path]}, 1, (pp_done){count_done, NULL}));
}

static int count_progress_threads(void)
{
    int count = 0;
    DIR *tasks = opendir("/proc/self/task");
    assert_non_null(tasks);
    for (const struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[32] = "";
        snprintf(path, sizeof path, "/proc/self/task/%s/comm", task->d_name);
        FILE *file = fopen(path, "r");
        if (!file)
            continue;
        count += fgets(name, sizeof name, file) && strcmp(name, "pp-progress\n") == 0;
        fclose(file);
    }
    closedir(tasks);
    return count;
}

static void compute_while_parcels_are_handled(int threads)
{
    assert_int_equal(count_progress_threads(), 0);
    start_with_handler(count_parcel);
    assert_int_equal(count_progress_threads(), threads);
    const int each_round = 3 * pp_lane_count(port);
    for (int round = 1; round <= 3; round++) {
        post_on_each_path_and_lane();
        compute_until(handled >= round * each_round && dones == round * each_round);
        pause_ms(2);
    }
    close_port();
    compute_until(count_progress_threads() == 0);
}

TEST(one_thread_serves_every_lane, .ranks = UP_TO(2),
     .settings = "progress_threads=1 lanes=3 poller_per_device=off")
{
    compute_while_parcels_are_handled(1);
}

TEST(threads_split_the_lanes, .ranks = UP_TO(2),
     .settings = "progress_threads=2 lanes=3 poller_per_device=off")
{
    compute_while_parcels_are_handled(2);
}

TEST(more_threads_than_lanes_share_them, .ranks = UP_TO(2),
     .settings = "progress_threads=3 lanes=2 poller_per_device=off")
{
    compute_while_parcels_are_handled(3);
}

TEST(end_of_a_burst_leaves_while_the_program_computes, .ranks = UP_TO(2), .settings = ONE)
{
    start_with_handler(count_parcel);
    for (int round = 0, sent = 0; round < 20; round++) {
        for (int i = 0; i < 1 + round * round * 10; i++, sent++)
            ok(pp_send(port, last - rank, counted, &i, sizeof i));
        compute_until(handled >= sent);
        meet();
    }
}

static void sleep_in_pp_wait(void)
{
    ok(pp_wait(port, -1));
}

static void sleep_on_the_descriptor(void)
{
    if (pp_arm(port) == PP_OK)
        assert_int_equal(poll(&(struct pollfd){pp_fd(port), POLLIN, 0}, 1, -1), 1);
    pp_progress(port);
}

static void play_ping_pong(void (*sleep)(void))
{
    start_with_handler(count_parcel);
    for (int round = 1; round <= SCALED(2000); round++) {
        if (rank == 0)
            ok(pp_send(port, last, counted, NULL, 0));
        while (HERE("await the ball"), handled < round) {
            if (round % 200 == 0)
                pause_ms(1);
            sleep();
        }
        if (rank != 0)
            ok(pp_send(port, 0, counted, NULL, 0));
    }
}

TEST(wait_returns_for_events_that_they_handled, .ranks = UP_TO(2), .settings = ONE)
{
    play_ping_pong(sleep_in_pp_wait);
}

TEST(descriptor_wakes_for_events_that_they_handled, .ranks = UP_TO(2), .settings = ONE)
{
    play_ping_pong(sleep_on_the_descriptor);
}

HANDLER(check_thread)
{
    if (pthread_equal(pthread_self(), main_thread))
        return;
    sigset_t blocked;
    assert_int_equal(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    assert_true(sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGALRM));
    assert_false(sigismember(&blocked, SIGSEGV));
    assert_int_equal(pp_progress(lane), 0);
    fails(PP_ERR_STATE, "callback", pp_wait(lane, 0));
    fails(PP_ERR_STATE, "callback", pp_close(lane));
    handled++;
}

TEST(they_take_no_signal_and_their_callbacks_may_not_block, .ranks = 1, .settings = ONE)
{
    start_with_handler(check_thread);
    ok(pp_send(port, rank, counted, NULL, 0));
    compute_until(handled == 1);
    sigset_t blocked;
    assert_int_equal(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
    assert_false(sigismember(&blocked, SIGINT));
}

static long microseconds_used(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}

static bool sleeps_through_a_pause(void)
{
    struct rusage before, after;
    assert_int_equal(getrusage(RUSAGE_SELF, &before), 0);
    pause_ms(200);
    assert_int_equal(getrusage(RUSAGE_SELF, &after), 0);
    return microseconds_used(&after) - microseconds_used(&before) <= (is_small ? 120000 : 40000) &&
           after.ru_nvcsw - before.ru_nvcsw <= 100;
}

TEST(they_sleep_when_idle, .ranks = UP_TO(2), .settings = "progress_threads=3 lanes=2")
{
    start_with_handler(count_parcel);
    post_on_each_path_and_lane();
    ok(pp_quiesce(port));
    meet();
    /* The last acknowledgements come a little later, and ofi:shm then polls less and less often. */
    compute_until(sleeps_through_a_pause());
    meet();
}

TEST(close_handles_what_is_under_way_on_every_lane, .ranks = UP_TO(2),
     .settings = "progress_threads=2 lanes=4")
{
    start_with_handler(count_parcel);
    post_on_each_path_and_lane();
    close_port();
    assert_int_equal(handled, 12);
    assert_int_equal(dones, 12);
}

/* Sanitizers choose the size of a stack themselves. */
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
TEST(start_fails_clearly_if_they_cannot_be_made, .ranks = 1, .settings = "progress_threads=200")
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, 256 * MIB), 0);
    assert_int_equal(pthread_setattr_default_np(&attributes), 0);
    const rlim_t limit = kernel_figure("/proc/self/status", "VmSize:") + 2 * GIB;
    assert_int_equal(setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit}), 0);
    fails(PP_ERR_LIMIT, "lower progress_threads", pp_start(port));
    fails(PP_ERR_STATE, "pp_start failed", pp_wait(port, 0));
    assert_int_equal(pp_progress(port), 0);
}
#endif
