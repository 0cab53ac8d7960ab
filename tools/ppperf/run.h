/* One thread's part in one test, and the calls that tests are written with. */
#pragma once

#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>

#include <parcelport.h>

#include "layout.h"
#include "meter.h"

enum { CACHE_LINE = 64 };

/* A count of events that the test waits for. Callbacks raise it, perhaps on a progress thread. */
struct counter {
    _Atomic uint64_t happened;
    uint64_t expected;
};

/* The state is one word, so that a wait needs only one test before it polls. */
enum run_state { RUN_POLLS, RUN_SLEEPS, RUN_STOPPED };

struct run {
    alignas(CACHE_LINE) pp_port *port; /* This run's lane. */
    _Atomic(enum run_state) state;
    int peer;
    pp_action action, notification;
    struct counter arrivals, completions;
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
    struct counter rounds[2];     /* Of alltoall: the even and the odd. */
    struct source {
        uint64_t placed, handled;
    } * sources; /* The parcels of each rank. */
    pp_group *group;
    pp_chunk *shares;          /* Of group_alltoall: one for each rank outward, and then inward. */
    _Atomic int posted_status; /* PP_AGAIN until the collective's `done`. */
    pp_chunk chunks[MOST_PIECES]; /* Of the parcel that is being sent. */

    struct team *team;
    size_t index;
    pthread_t thread;
};

/* The runs of one rank. When one run fails, all of them stop. */
struct team {
    struct run *runs;
    size_t count;
    _Atomic size_t barrier_arrivals;

    pthread_mutex_t lock;
    char reason[REASON_SIZE]; /* The first failure, or "". */
    bool is_remote;           /* The reason came from another rank. */
};

/* Stops the team. Safe in a callback. */
__attribute__((cold, format(printf, 2, 3))) void run_fail(struct run *run, const char *format, ...);
__attribute__((cold)) void run_fail_for_size(struct run *run, const pp_parcel *parcel);
void team_stop(struct team *team, const char *reason, bool is_remote);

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

/* Returns whether to retry the call that returned this status. */
static inline bool run_retries(struct run *run, pp_status status)
{
    if (status == PP_AGAIN)
        return run_progress(run);
    run_check(run, status);
    return false;
}

/* A lane's callbacks never run two at a time, so this needs no locked instruction. */
static inline void counter_add(struct counter *counter)
{
    uint64_t happened = atomic_load_explicit(&counter->happened, memory_order_relaxed);
    atomic_store_explicit(&counter->happened, happened + 1, memory_order_release);
}

/* Adds `more` to the expected count, and makes progress until at most `left` events are missing.
 * Returns false if the run stopped first. */
static inline bool run_await(struct run *run, struct counter *counter, uint64_t more, uint64_t left)
{
    const uint64_t expected = counter->expected += more;
    while (atomic_load_explicit(&counter->happened, memory_order_acquire) + left < expected)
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

/* Returns the `done` for one more operation, after waiting until -O allows that operation. */
pp_done run_next_done(struct run *run);

/* Sends the peer an empty parcel, which counts as an arrival. */
static inline void run_notify(struct run *run)
{
    run_check(run, pp_send(run->port, run->peer, run->notification, NULL, 0));
}

/* Call this before pp_start. Each lane registers its own action, so that the handler gets the run
 * of that lane. */
void run_register(struct run *run, const char *name, pp_handler handler, pp_action *action);
void run_register_notification(struct run *run);

/* Exposes memory to the peer, and gets the peer's pp_remote. For `set_up`. */
void run_expose(struct run *run, void *data, size_t size, pp_signal_handler on_signal);

/* How many of the `left` iterations a stream sends before it next waits for all of them. */
static inline uint64_t run_next_window(const struct run *run, uint64_t left)
{
    const struct options *options = run->options;
    return options->window && options->test->pace == STREAM ? least_of(options->window, left)
                                                            : left;
}

/* Loads a byte of every cache line. It also loads the last byte, because the data may not start at
 * a line. */
static inline void read_lines(const void *data, size_t size)
{
    const volatile uint8_t *bytes = data;
    for (size_t at = 0; at < size; at += CACHE_LINE)
        (void)bytes[at];
    if (size > 0)
        (void)bytes[size - 1];
}
