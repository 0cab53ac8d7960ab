/* One test: what it provides, and what it is given. */
#ifndef PPPERF_RUN_H
#define PPPERF_RUN_H

#include <stdatomic.h>

#include <parcelport.h>

#include "meter.h"
#include "options.h"

/* Things that callbacks count, perhaps on a progress thread, and that the test waits for. */
struct tally {
    _Atomic uint64_t happened;
    uint64_t expected;
};

struct run {
    const struct options *options;
    pp_port *port;
    int peer;
    char *outgoing, *incoming; /* Each of options->size bytes; see `gathers`. */

    pp_action action;
    pp_remote remote; /* The peer's `incoming`. */
    struct tally arrivals, completions;
    uint8_t stamp; /* The last byte of the latest put, in either direction. */
};

enum pace {
    PING_PONG,     /* An iteration is a round trip, and half of it is reported. */
    ONE_AT_A_TIME, /* An iteration is an operation, from its start to its end. */
    STREAM,
};

struct test {
    const char *name, *summary;
    enum pace pace;
    bool is_collective; /* It takes any number of ranks. The other tests take two. */
    bool gathers;       /* `incoming` has options->size bytes for each rank. */
    /* NULL, or what -s must be if this size will not do. */
    const char *(*objects_to)(uint64_t size);

    /* Either may be NULL. The first runs before pp_start, the second once there are buffers. */
    void (*prepare)(struct run *run);
    void (*set_up)(struct run *run);
    /* Rank 0 leads and the others follow, first for the warm-up and then for the measurement. */
    void (*lead)(struct run *run, uint64_t iterations, struct meter *meter);
    void (*follow)(struct run *run, uint64_t iterations);
};

extern const struct test am_lat, am_bw, call_lat;
extern const struct test signal_lat, put_lat, put_bw, get, get_bw, fadd;
extern const struct test barrier, broadcast, allgather, allreduce;

/* Opens a port, runs the test, reports it and closes. Returns an exit status. */
int run_test(const struct options *options);

/* Prints the reason and ends the job. */
_Noreturn void run_fail(const struct run *run, const char *reason);

static inline void run_check(const struct run *run, pp_status status)
{
    if (status != PP_OK)
        run_fail(run, pp_last_error());
}

/* Whether to try again what returned this status. Fails the run after an error. */
static inline bool run_retries(const struct run *run, pp_status status)
{
    if (status == PP_AGAIN)
        pp_progress(run->port);
    else
        run_check(run, status);
    return status == PP_AGAIN;
}

/* Callbacks never run two at a time, so this needs no locked instruction. */
static inline void tally_add(struct tally *tally)
{
    uint64_t happened = atomic_load_explicit(&tally->happened, memory_order_relaxed);
    atomic_store_explicit(&tally->happened, happened + 1, memory_order_release);
}

/* Makes progress until no more than `left` of what is expected has yet to happen. */
static inline void run_await(const struct run *run, const struct tally *tally, uint64_t left)
{
    while (atomic_load_explicit(&tally->happened, memory_order_acquire) + left < tally->expected)
        pp_progress(run->port);
}

static inline void run_await_arrivals(struct run *run, uint64_t count)
{
    run->arrivals.expected += count;
    run_await(run, &run->arrivals, 0);
}

/* For one more operation. Waits until that makes no more of them outstanding than -O allows. */
pp_done run_next_done(struct run *run);

/* Loads a byte of every cache line, and the last byte, since the first need not start a line. */
static inline void read_lines(const void *data, size_t size)
{
    const volatile uint8_t *bytes = data;
    for (size_t at = 0; at < size; at += 64)
        (void)bytes[at];
    if (size > 0)
        (void)bytes[size - 1];
}

static inline uint64_t least_of(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* How many of the `left` iterations of a stream go before it next waits for them all. */
static inline uint64_t run_next_window(const struct run *run, uint64_t left)
{
    return run->options->window ? least_of(run->options->window, left) : left;
}

#endif
