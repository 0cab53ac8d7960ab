/* One thread's part in one test, and the calls that tests are written with. */
#ifndef PPPERF_RUN_H
#define PPPERF_RUN_H

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include <parcelport.h>

#include "layout.h"
#include "meter.h"

enum { CACHE_LINE = 64 };

/* Things that callbacks count, perhaps on a progress thread, and that the test waits for. */
struct tally {
    _Atomic uint64_t happened;
    uint64_t expected;
};

/* One word, so that a wait asks one question before it polls. */
enum run_state { RUN_POLLS, RUN_SLEEPS, RUN_STOPPED };

struct run {
    alignas(CACHE_LINE) pp_port *port; /* Its lane. */
    _Atomic(enum run_state) state;
    int peer;
    pp_action action, nudge;
    struct tally arrivals, completions;
    char *outgoing, *incoming; /* See buffers.h. */
    size_t size;               /* Of a parcel's body, or else of the whole message. */
    bool is_plain;             /* A parcel is only a body, and the same each time. */
    bool is_alone;             /* The job has one rank, which is its own peer. */
    struct meter *meter;       /* NULL on a rank that follows. */

    const struct options *options;
    const struct layout *layouts; /* One for each side. */
    uint64_t sent, received;      /* Messages so far, in the tests that number them. */
    pp_remote remote;             /* The peer's region. */
    uint64_t previous;            /* What an atomic fetched. */
    struct tally rounds[2];       /* Of alltoall: the even and the odd. */
    struct source {
        uint64_t placed, handled;
    } * sources;                  /* The parcels of each rank. */
    pp_chunk chunks[MOST_PIECES]; /* Of the parcel that is being sent. */

    struct crew *crew;
    size_t index;
    pthread_t thread;
};

/* The runs of one rank. When one fails, all stop. */
struct crew {
    struct run *runs;
    size_t count;
    _Atomic size_t met;

    pthread_mutex_t lock;
    char reason[REASON_SIZE]; /* The first, or "". */
    bool is_hearsay;          /* Another rank failed, and said so. */
};

/* Stops the crew. Safe in a callback. */
__attribute__((cold, format(printf, 2, 3))) void run_fail(struct run *run, const char *format, ...);
__attribute__((cold)) void run_fail_for_size(struct run *run, const pp_parcel *parcel);
void crew_stop(struct crew *crew, const char *reason, bool is_hearsay);

static inline bool run_goes_on(const struct run *run)
{
    return atomic_load_explicit(&run->state, memory_order_relaxed) != RUN_STOPPED;
}

/* Returns whether the status is PP_OK. */
static inline bool run_check(struct run *run, pp_status status)
{
    if (status != PP_OK)
        run_fail(run, "%s", pp_last_error());
    return status == PP_OK;
}

/* Polls or sleeps once, as -E says. Returns false, at once, if the run has stopped. */
static inline bool run_progress(struct run *run)
{
    const enum run_state state = atomic_load_explicit(&run->state, memory_order_relaxed);
    if (__builtin_expect(state == RUN_POLLS, true))
        pp_progress(run->port);
    else
        return state == RUN_SLEEPS && run_check(run, pp_wait(run->port, -1));
    return true;
}

/* Whether to try again what returned this status. */
static inline bool run_retries(struct run *run, pp_status status)
{
    if (status == PP_AGAIN)
        return run_progress(run);
    run_check(run, status);
    return false;
}

/* A lane's callbacks never run two at a time, so this needs no locked instruction. */
static inline void tally_add(struct tally *tally)
{
    uint64_t happened = atomic_load_explicit(&tally->happened, memory_order_relaxed);
    atomic_store_explicit(&tally->happened, happened + 1, memory_order_release);
}

/* Expects `more`, and makes progress until no more than `left` has yet to happen. Returns false if
 * the run stopped first. */
static inline bool run_await(struct run *run, struct tally *tally, uint64_t more, uint64_t left)
{
    const uint64_t expected = tally->expected += more;
    while (atomic_load_explicit(&tally->happened, memory_order_acquire) + left < expected)
        if (!run_progress(run))
            return false;
    return true;
}

static inline bool run_await_arrivals(struct run *run, uint64_t count)
{
    return run_await(run, &run->arrivals, count, 0);
}

static inline bool run_await_completions(struct run *run)
{
    return run_await(run, &run->completions, 0, 0);
}

/* For one more operation. Waits until that makes no more of them outstanding than -O allows. */
pp_done run_next_done(struct run *run);

/* Sends the peer an empty parcel, which counts as an arrival. */
static inline void run_nudge(struct run *run)
{
    run_check(run, pp_send(run->port, run->peer, run->nudge, NULL, 0));
}

/* Before pp_start. Each lane has its own action of that name, so that the handler gets its run. */
void run_register(struct run *run, const char *name, pp_handler handler, pp_action *action);
void run_register_nudge(struct run *run);

/* Exposes memory to the peer, and learns of the peer's. For `set_up`. */
void run_expose(struct run *run, void *data, size_t size, pp_signal_handler on_signal);

/* How many of the `left` iterations of a stream go before it next waits for them all. */
static inline uint64_t run_next_window(const struct run *run, uint64_t left)
{
    const struct options *options = run->options;
    return options->window && options->test->pace == STREAM ? least_of(options->window, left)
                                                            : left;
}

/* Loads a byte of every cache line, and the last byte, since the first need not start a line. */
static inline void read_lines(const void *data, size_t size)
{
    const volatile uint8_t *bytes = data;
    for (size_t at = 0; at < size; at += CACHE_LINE)
        (void)bytes[at];
    if (size > 0)
        (void)bytes[size - 1];
}

#endif
