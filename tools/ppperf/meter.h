/* Times a test's iterations, at a cost that the test cannot see. */
#ifndef PPPERF_METER_H
#define PPPERF_METER_H

#include "options.h"

/* Each power of two has this many buckets, so a percentile is right to 0.2%. */
enum { METER_STEP_BITS = 8, METER_BUCKETS = 64 << METER_STEP_BITS };

enum meter_mode { METER_SILENT, METER_REPORTING };

struct moment {
    uint64_t nanoseconds, iterations;
};

struct meter {
    const struct options *options;
    bool shows_progress;
    uint64_t stride; /* Iterations between two readings of the clock. */
    struct moment start, reported, sampled;
    uint64_t histogram[METER_BUCKETS]; /* Iterations, by the picoseconds that each took. */
};

void meter_start(struct meter *meter, const struct options *options, enum meter_mode mode);

/* Reads the clock, and prints a line if a second has passed since the last. */
void meter_sample(struct meter *meter, uint64_t iterations);

/* Says that so many iterations are over since the start. */
static inline void meter_mark(struct meter *meter, uint64_t iterations)
{
    if (iterations - meter->sampled.iterations >= meter->stride)
        meter_sample(meter, iterations);
}

/* Stops the clock, and prints the final line. */
void meter_finish(struct meter *meter, uint64_t iterations);

#endif
