/* What a conformance test is written with. Each test is a job of fresh processes, and each of them
 * runs the test's body with a port that is open but not started:
 *
 *     TEST(parcel_arrives, .ranks = UP_TO(2))
 *     {
 *         start();
 *         if (rank == 0)
 *             send_numbered(port, last, 8);
 *         if (rank == last)
 *             await(traffic->handled == 1);
 *     }
 *
 * The port is closed afterwards. The test fails if any rank fails a check, prints or hangs. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <parcelport.h>

#include "tests/test.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))

/* How much to do: sanitizers and emulators are slow, and need less to see a fault. It is no
 * constant, so give an array the full count. */
#define SCALED(count) (is_scaled ? ((count) + 9) / 10 : (count))
/* A bound on processor time, which an emulator needs more of. */
#define SLOWED(time) ((time) * (is_small ? 50 : 1))
extern bool is_scaled, is_small;

enum { MAX_RANKS = 72, MAX_LANES = 4, FRAME_BODY = 4072 };

#define MULTI "threads=multi"
#define SMALLEST_QUEUES "credit_window=4K receive_budget=4K"

/* ---- Declaring tests and callbacks ---- */

struct test {
    const char *name, *file;
    void (*body)(void);
    int ranks;            /* A plain number over 1 leaves the test out on self. */
    const char *settings; /* For pp_open. */
    const char *provider; /* The only one that has this test, or NULL. */
    int exit_code;        /* That every rank must end with. */
    size_t memory;        /* That must be free, or the test is skipped. Not with `small`. */
    bool needs_root;      /* Or the test is skipped. */
    struct test *next;
};

/* That many ranks, but on self a single one, which is both rank 0 and the last. */
#define UP_TO(count) (-(count))

void add_test(struct test *test);

#define TEST(promise, ...)                                                              \
    static void promise(void);                                                          \
    __attribute__((constructor)) static void add_##promise(void)                        \
    {                                                                                   \
        static struct test test = {#promise, __FILE__, .body = (promise), __VA_ARGS__}; \
        add_test(&test);                                                                \
    }                                                                                   \
    static void promise(void)

#define UNUSED __attribute__((unused))
#define HANDLER(name) \
    static void name(UNUSED pp_port *lane, UNUSED const pp_parcel *parcel, UNUSED void *user)
#define DONE(name) \
    static void name(UNUSED pp_port *lane, UNUSED pp_status status, UNUSED void *user)
#define PLACER(name)                                                            \
    static pp_status name(UNUSED pp_port *lane, UNUSED const pp_parcel *parcel, \
                          UNUSED pp_chunk *chunks, UNUSED void **context, UNUSED void *user)
#define THREAD(name) static void *name(UNUSED void *argument)

/* ---- This rank ---- */

extern pp_port *port;
extern int rank, ranks, last;
extern const char *provider;
extern unsigned libfabric_major; /* 0 if it is not loaded. */

/* Registers an action on `port`. */
pp_action action_named(const char *name, pp_handler handler);
/* Registers the numbered parcels of traffic.h, and starts `port`. */
void start(void);
/* The same, and then makes every link, so that what follows waits for no connection. */
void start_linked(void);
void close_port(void);
/* The same, in a job that has lost a rank. */
void close_after_loss(void);

uint64_t counter(const char *name);
/* A handler that adds 1 to the int that is its `user`. */
void count_into(pp_port *lane, const pp_parcel *parcel, void *user);
/* A `done` that must succeed, and adds 1 to the int. */
pp_done counting(int *count);

/* ---- Checks, beside cmocka's. Each notes its line, for the report of a hang. ---- */

#define QUOTED(text) #text
#define LINE_TEXT(line) QUOTED(line)
#define HERE(what) note_position(__FILE__ ":" LINE_TEXT(__LINE__) ": " what)

#define ok(call) (HERE(#call), check_ok(call))
/* The call must return that status, and leave a new message that contains those words. */
#define fails(status, words, call) \
    (HERE(#call), spoil_last_error(), check_failure(call, status, words))

void note_position(const char *position);
void spoil_last_error(void);
void check_ok(pp_status status);
void check_failure(pp_status status, pp_status expected, const char *words);

/* ---- Waiting ---- */

/* Sleeps in pp_wait with no timeout, so the condition must come about by an event. */
#define await_on(lane, condition)                   \
    while (HERE("await " #condition), !(condition)) \
    check_ok(pp_wait(lane, -1))
#define await(condition) await_on(port, condition)

/* Makes progress until a condition that no event announces. */
#define poll_until(condition)                            \
    while (HERE("poll until " #condition), !(condition)) \
    pp_wait(port, 1)

/* A barrier outside the library: no rank makes progress in it. */
#define meet() (HERE("meet"), meet_ranks(NULL))
/* The same, but each rank makes progress while it waits, and none leaves until all have stopped. */
#define meet_making_progress() (HERE("meet, making progress"), meet_ranks(port), meet_ranks(NULL))
void meet_ranks(pp_port *lane);

/* For a long test: it has not hung so far, so its time starts anew. */
void renew_deadline(void);

/* To give something wrong the time to happen. No test may need it to be long enough. */
void pause_ms(int milliseconds);

/* Whether 100 ms have ever passed between two of this rank's calls of it. A rank that stands still
 * for longer may run into the library's own timers. */
bool has_stood_still(void);

/* For a test of what the program's own calls send. The rank has one port, and closing that port
 * through the harness resumes the thread. */
void pause_background_thread(void);
void resume_background_thread(void);

/* ---- Odds and ends ---- */

/* If the suite runs on two hosts, has the test skipped and never returns. */
void need_one_host(void);

/* Counters that all ranks share, and that start at 0. A test that uses them, or exchange_outside,
 * is skipped when the suite runs on two hosts. */
#define shared shared_counters()
atomic_long *shared_counters(void);

/* A pp_exchange through the harness's shared memory. */
pp_status exchange_outside(const void *mine, void *everyones, size_t size, void *user);

/* Breaks the connections that libfabric has in this process, and returns how many. */
int reset_connections(void);
/* How many ids the RDMA connection manager holds for this process. */
int count_connection_ids(void);
/* Of a TCP socket. */
bool is_libfabrics(int fd);

/* By seccomp, as container runtimes do. Children inherit it. */
bool deny_cross_memory_attach(void);

enum { NOBODY = 65534 };
/* For good, and in that user's group too. */
void become_user(unsigned user);

/* Sends SIGSTOP, and waits until the process has stopped. */
void stop_process(pid_t pid);

pthread_t spawn(void *(*function)(void *), void *argument);
void join(pthread_t thread);
/* Runs up to 100 to their ends. The argument of each is its index. */
void run_threads(void *(*function)(void *), size_t count);
void *allocate(size_t size);
/* Below `limit`. The same on every run, and different on each rank. */
size_t random_below(size_t limit);
double seconds_now(void);
/* In bytes, a line such as "VmHWM:" of a file such as /proc/self/status. */
size_t kernel_figure(const char *path, const char *label);
/* How often the library's background thread has stopped running. 0 if there is none. */
size_t background_switches(void);

#include "traffic.h"
