/* The helpers of harness.h, which run in a rank. */
#include <glob.h>
#include <grp.h>
#include <libgen.h>
#include <signal.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "job.h"

pp_port *port;
int rank, ranks, last;
const char *provider;

/* ---- This rank ---- */

pp_action action_named(const char *name, pp_handler handler)
{
    pp_action action;
    ok(pp_register(port, name, handler, NULL, &action));
    return action;
}

void start(void)
{
    register_numbered();
    ok(pp_start(port));
    assert_int_equal(pp_rank(port), rank);
    assert_int_equal(pp_size(port), ranks);
    for (int peer = 0; peer < ranks; peer++)
        assert_string_equal(pp_provider_name(port, peer), peer == rank ? "self" : provider);
}

void start_linked(void)
{
    static int greetings;
    pp_action greet;
    ok(pp_register(port, "greet", count_into, &greetings, &greet));
    start();
    for (int peer = 0; peer < ranks; peer++)
        ok(pp_send(port, peer, greet, NULL, 0));
    ok(pp_quiesce(port));
    assert_int_equal(greetings, ranks);
    meet_making_progress();
}

void close_port(void)
{
    resume_background_thread();
    ok(pp_close(port));
    port = NULL;
    for (int i = 0; i < MAX_LANES; i++)
        assert_int_equal(traffic[i].done, traffic[i].posted);
}

void close_after_loss(void)
{
    resume_background_thread();
    const pp_status status = pp_close(port);
    assert_true(status == PP_OK || status == PP_ERR_PEER_LOST);
    port = NULL;
}

uint64_t counter(const char *name)
{
    uint64_t value;
    check_ok(pp_counter(port, name, &value));
    return value;
}

void count_into(UNUSED pp_port *lane, UNUSED const pp_parcel *parcel, void *user)
{
    ++*(int *)user;
}

DONE(count_done)
{
    check_ok(status);
    ++*(int *)user;
}

pp_done counting(int *count)
{
    return (pp_done){count_done, count};
}

/* ---- Checks ---- */

void note_position(const char *position)
{
    atomic_store_explicit(&board->positions[rank], position, memory_order_relaxed);
}

void check_ok(pp_status status)
{
    if (status != PP_OK)
        fail_msg("unexpected status \"%s\": %s", pp_strerror(status), pp_last_error());
}

void spoil_last_error(void)
{
    pp_port *none;
    assert_int_equal(pp_open("spoiled=yes", &none), PP_ERR_CONFIG);
}

void check_failure(pp_status status, pp_status expected, const char *words)
{
    const char *message = pp_last_error();
    if (status != expected)
        fail_msg("expected \"%s\", but got \"%s\"", pp_strerror(expected), pp_strerror(status));
    if (strstr(message, "spoiled") || !strchr(message, ' '))
        fail_msg("the call left no message in pp_last_error");
    if (!strstr(message, words))
        fail_msg("expected \"%s\" in \"%s\"", words, message);
}

/* ---- Waiting ---- */

static void pause_us(long microseconds)
{
    struct timespec left = {microseconds / 1000000, microseconds % 1000000 * 1000};
    while (nanosleep(&left, &left) != 0)
        continue;
}

/* The background thread reads and writes exposed memory for other ranks, as a NIC would.
 * ThreadSanitizer cannot see that a barrier between processes orders those accesses with the test's
 * own, so the test takes each lane's lock on both sides of the barrier. */
static void order_with_background_thread(void)
{
#ifdef __SANITIZE_THREAD__
    for (int i = 0; pp_size(port) > 0 && i < pp_lane_count(port); i++)
        pp_is_idle(pp_lane(port, i));
#endif
}

void meet_ranks(pp_port *lane)
{
    order_with_background_thread();
    long barrier = ++board->barriers_entered[rank];
    for (int peer = 0; peer < ranks; peer++)
        while (board->barriers_entered[peer] < barrier)
            if (!lane || pp_progress(lane) == 0)
                pause_us(100);
    order_with_background_thread();
}

void renew_deadline(void)
{
    board->is_getting_on = true;
}

void pause_ms(int milliseconds)
{
    pause_us(milliseconds * 1000L);
}

/* ---- Odds and ends ---- */

atomic_long *shared_counters(void)
{
    need_one_host();
    return board->counters;
}

pp_status exchange_outside(const void *mine, void *everyones, size_t size, UNUSED void *user)
{
    need_one_host();
    assert_in_range(size * (size_t)ranks, 1, sizeof board->exchange);
    memcpy(board->exchange + (size_t)rank * size, mine, size);
    meet();
    memcpy(everyones, board->exchange, size * (size_t)ranks);
    meet();
    return PP_OK;
}

void become_user(unsigned user)
{
    assert_true(setgroups(0, NULL) == 0 && setgid(user) == 0 && setuid(user) == 0);
    /* The change has cleared both. */
    prctl(PR_SET_DUMPABLE, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

pthread_t spawn(void *(*function)(void *), void *argument)
{
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, function, argument), 0);
    return thread;
}

void join(pthread_t thread)
{
    assert_int_equal(pthread_join(thread, NULL), 0);
}

void run_threads(void *(*function)(void *), size_t count)
{
    pthread_t threads[100];
    assert_in_range(count, 0, COUNT_OF(threads));
    for (size_t i = 0; i < count; i++)
        threads[i] = spawn(function, (void *)i);
    for (size_t i = 0; i < count; i++)
        join(threads[i]);
}

void *allocate(size_t size)
{
    void *block = malloc(size > 0 ? size : 1);
    assert_non_null(block);
    return block;
}

size_t random_below(size_t limit)
{
    static _Thread_local uint64_t state;
    state = state * 6364136223846793005U + 2 * (uint64_t)rank + 1442695040888963407U;
    return (state >> 33) % limit;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

size_t kernel_figure(const char *path, const char *label)
{
    char line[256] = "";
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    while (strncmp(line, label, strlen(label)) != 0)
        assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtoull(line + strlen(label), NULL, 10) * KIB;
}

bool has_stood_still(void)
{
    static double latest;
    static bool has;
    const double now = seconds_now();
    has |= latest > 0 && now - latest > 0.1;
    latest = now;
    return has;
}

size_t background_switches(void)
{
    glob_t names;
    size_t switches = 0;
    assert_int_equal(glob("/proc/self/task/*/comm", 0, NULL, &names), 0);
    for (size_t i = 0; i < names.gl_pathc; i++) {
        char name[32] = "", status[64];
        FILE *file = fopen(names.gl_pathv[i], "r");
        const bool is_it =
            file && fgets(name, sizeof name, file) && !strcmp(name, "pp-background\n");
        if (file)
            fclose(file);
        snprintf(status, sizeof status, "%s/status", dirname(names.gl_pathv[i]));
        if (is_it)
            switches += (kernel_figure(status, "voluntary_ctxt_switches:") +
                         kernel_figure(status, "nonvoluntary_ctxt_switches:")) /
                        KIB;
    }
    globfree(&names);
    return switches;
}

void stop_process(pid_t pid)
{
    char path[32], line[256] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    assert_int_equal(kill(pid, SIGSTOP), 0);
    while (HERE("await the stop"), !strstr(line, ") T ")) {
        FILE *file = fopen(path, "r");
        assert_non_null(fgets(line, sizeof line, file));
        fclose(file);
    }
}
