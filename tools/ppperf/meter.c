/* Turns readings of the clock into the figures of a line. */
#include "meter.h"

#include <time.h>

#include "report.h"
#include "run.h"

#define SECOND UINT64_C(1000000000)

static struct moment moment_after(uint64_t iterations)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (struct moment){(uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec, iterations};
}

/* The value's exponent, then its leading bits, as in a floating-point number. */
static unsigned bucket_of(uint64_t value)
{
    int shift = 63 - METER_STEP_BITS - __builtin_clzll(value | 1U << METER_STEP_BITS);
    return ((unsigned)shift << METER_STEP_BITS) + (unsigned)(value >> shift);
}

static double middle_of(unsigned bucket)
{
    unsigned exponent = bucket >> METER_STEP_BITS, shift = exponent > 0 ? exponent - 1 : 0;
    return (bucket - (shift << METER_STEP_BITS) + 0.5) * (double)(UINT64_C(1) << shift);
}

static double median_seconds(const struct meter *meter)
{
    unsigned bucket = 0;
    for (uint64_t seen = meter->histogram[0]; 2 * seen < meter->sampled.iterations;)
        seen += meter->histogram[++bucket];
    return middle_of(bucket) * 1e-12;
}

static double mean_seconds(struct moment from, struct moment to)
{
    return (double)(to.nanoseconds - from.nanoseconds) * 1e-9 /
           (double)(to.iterations - from.iterations);
}

static void report(struct meter *meter, enum stage stage)
{
    const double parcels_each = meter->options->test->pace == PING_PONG ? 2 : 1;
    const struct figures figures = {
        .iterations = meter->sampled.iterations,
        .median = median_seconds(meter) / parcels_each,
        .average = mean_seconds(meter->reported, meter->sampled) / parcels_each,
        .overall = mean_seconds(meter->start, meter->sampled) / parcels_each,
    };
    report_line(meter->options, stage, &figures);
    meter->reported = meter->sampled;
}

static void record(struct meter *meter, uint64_t iterations)
{
    struct moment now = moment_after(iterations);
    uint64_t count = iterations - meter->sampled.iterations;
    uint64_t picoseconds = (now.nanoseconds - meter->sampled.nanoseconds) * 1000;
    meter->histogram[bucket_of(picoseconds / count)] += count;
    meter->sampled = now;
}

void meter_start(struct meter *meter, const struct options *options, enum meter_mode mode)
{
    /* The clock costs as much as ten streamed parcels, so a stream reads it every 256 KiB or so.
     * Only a ping-pong has a trip to hide it behind. */
    const enum pace pace = options->test->pace;
    uint64_t stride = 1 + (256 << 10) / (options->size + 24);
    if (pace != STREAM)
        stride = pace == PING_PONG ? 1 : least_of(stride, 16);
    *meter = (struct meter){
        .options = options,
        .shows_progress = mode == METER_REPORTING && !options->final_only,
        .stride = stride,
    };
    meter->start = meter->reported = meter->sampled = moment_after(0);
}

void meter_sample(struct meter *meter, uint64_t iterations)
{
    record(meter, iterations);
    if (meter->shows_progress && meter->sampled.nanoseconds - meter->reported.nanoseconds >= SECOND)
        report(meter, STAGE_PROGRESS);
}

void meter_finish(struct meter *meter, uint64_t iterations)
{
    record(meter, iterations);
    report(meter, STAGE_FINAL);
}
