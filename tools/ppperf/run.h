/* One test between two ranks: what a test provides, and what it is given. */
#ifndef PPPERF_RUN_H
#define PPPERF_RUN_H

#include <parcelport.h>

#include "meter.h"
#include "options.h"

struct run {
    const struct options *options;
    pp_port *port;
    int peer;
    char *outgoing, *incoming; /* Each of options->size bytes. */

    pp_action payload;
    uint64_t arrivals; /* Parcels handled that nobody has awaited yet. */
    uint64_t outstanding;
};

struct test {
    const char *name, *summary;
    bool ping_pong; /* An iteration is a round trip, and half of it is reported. */
    void (*prepare)(struct run *run); /* Before pp_start. */
    /* Rank 0 leads and rank 1 follows, first for the warm-up and then for the measurement. */
    void (*lead)(struct run *run, uint64_t iterations, struct meter *meter);
    void (*follow)(struct run *run, uint64_t iterations);
};

extern const struct test am_lat, am_bw;

/* Opens a port, runs the test, reports it and closes. Returns an exit status. */
int run_test(const struct options *options);

/* Prints the reason and ends the job. */
_Noreturn void run_fail(const struct run *run, const char *reason);

static inline void run_check(const struct run *run, pp_status status)
{
    if (status != PP_OK)
        run_fail(run, pp_last_error());
}

static inline uint64_t least_of(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

#endif
