/* Times one thread's iterations, at a cost too small to affect the figures. */
#pragma once

#include "report.h"

/* Each power of two has this many buckets, so a percentile is right to 0.2%. */
enum { METER_STEP_BITS = 8, METER_BUCKETS = 64 << METER_STEP_BITS };

struct moment {
    uint64_t nanoseconds, iterations;
};

struct meter {
    uint64_t stride; /* Iterations between two readings of the clock. */
    uint64_t span;   /* The nanoseconds that a stride is adjusted to last, or up to twice that. */
    struct moment sampled, reported, start;
    const struct report *report;
    size_t thread;
    unsigned trips; /* Messages that an iteration counts as. */
    bool shows_progress;
    uint64_t histogram[METER_BUCKETS]; /* Iterations, by the picoseconds that each took. */
};

/* Starts the clock for the warm-up, during which nothing is printed. */
void meter_init(struct meter *meter, const struct report *report, size_t thread, unsigned trips);
/* Restarts the clock for the measurement. */
void meter_start(struct meter *meter);

/* Reads the clock, and prints a line if a second has passed since the last. */
void meter_sample(struct meter *meter, uint64_t iterations);

/* Records how many iterations have finished since the start. */
static inline void meter_mark(struct meter *meter, uint64_t iterations)
{
    if (iterations - meter->sampled.iterations >= meter->stride)
        meter_sample(meter, iterations);
}

void meter_stop(struct meter *meter, uint64_t iterations);

/* Returns the final figures of the stopped meters, one for each thread. It adds the other meters
 * into the first. */
struct figures meters_sum_up(struct meter *meters, size_t count);
