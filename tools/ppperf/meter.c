/* Turns readings of the clock into the figures of a line. */
#include "meter.h"

#include <string.h>

#include "clock.h"

/* Reading the clock costs about 30 ns, and only a ping-pong can hide that cost behind a trip. A
 * stream's span is long enough to include its waits for room. */
enum { OPERATION_SPAN = 3000, STREAM_SPAN = 50000 };

static struct moment moment_after(uint64_t iterations)
{
    return (struct moment){nanoseconds_now(), iterations};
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

/* The given percentile of the times of the histogram's `count` iterations. */
static double percentile_seconds(const struct meter *meter, uint64_t count)
{
    const double wanted = meter->report->step->options.percentile / 100 * (double)count;
    unsigned bucket = 0;
    for (uint64_t seen = meter->histogram[0]; seen == 0 || ((double)seen < wanted && seen < count);)
        seen += meter->histogram[++bucket];
    return middle_of(bucket) * 1e-12 / meter->trips;
}

static double mean_seconds(const struct meter *meter, struct moment since)
{
    return (double)(meter->sampled.nanoseconds - since.nanoseconds) * 1e-9 /
           (double)(meter->sampled.iterations - since.iterations) / meter->trips;
}

static struct figures figures_of(const struct meter *meter)
{
    const double average = mean_seconds(meter, meter->reported);
    const double overall = mean_seconds(meter, meter->start);
    return (struct figures){
        .iterations = meter->sampled.iterations,
        .percentile = percentile_seconds(meter, meter->sampled.iterations),
        .average = average,
        .overall = overall,
        .average_rate = 1 / average,
        .overall_rate = 1 / overall,
    };
}

void meter_init(struct meter *meter, const struct report *report, size_t thread, unsigned trips)
{
    const bool is_stream = report->step->options.test->pace == STREAM;
    meter->span = is_stream ? STREAM_SPAN : trips > 1 ? 0 : OPERATION_SPAN;
    meter->stride = 1;
    meter->report = report;
    meter->thread = thread;
    meter->trips = trips;
    meter_start(meter);
    meter->shows_progress = false;
}

void meter_start(struct meter *meter)
{
    const struct command *command = meter->report->plan->command;
    meter->shows_progress = !command->is_given['f'] && command->format != FORMAT_JSON;
    memset(meter->histogram, 0, sizeof meter->histogram);
    meter->start = meter->reported = meter->sampled = moment_after(0);
}

void meter_stop(struct meter *meter, uint64_t iterations)
{
    struct moment now = moment_after(iterations);
    uint64_t count = iterations - meter->sampled.iterations;
    uint64_t picoseconds = (now.nanoseconds - meter->sampled.nanoseconds) * 1000;
    meter->histogram[bucket_of(picoseconds / count)] += count;
    meter->sampled = now;
}

void meter_sample(struct meter *meter, uint64_t iterations)
{
    const uint64_t before = meter->sampled.nanoseconds;
    meter_stop(meter, iterations);
    const uint64_t elapsed = meter->sampled.nanoseconds - before;
    if (elapsed < meter->span)
        meter->stride *= 2;
    else if (elapsed > 2 * meter->span)
        meter->stride -= meter->stride / 2;

    if (!meter->shows_progress || meter->sampled.nanoseconds - meter->reported.nanoseconds < SECOND)
        return;
    const struct figures figures = figures_of(meter);
    report_progress(meter->report, meter->thread, &figures);
    meter->reported = meter->sampled;
}

struct figures meters_sum_up(struct meter *meters, size_t count)
{
    struct figures sum = figures_of(meters);
    if (count == 1)
        return sum;
    uint64_t first = meters->start.nanoseconds, last = meters->sampled.nanoseconds;
    for (const struct meter *meter = meters + 1; meter < meters + count; meter++) {
        for (size_t i = 0; i < METER_BUCKETS; i++)
            meters->histogram[i] += meter->histogram[i];
        sum.overall += mean_seconds(meter, meter->start);
        first = least_of(first, meter->start.nanoseconds);
        last = last > meter->sampled.nanoseconds ? last : meter->sampled.nanoseconds;
    }
    /* Adding the threads' rates would overstate the rate of threads that took turns on one core. */
    const uint64_t iterations = sum.iterations * count;
    sum.percentile = percentile_seconds(meters, iterations);
    sum.average = sum.overall /= (double)count;
    sum.average_rate = sum.overall_rate =
        (double)iterations * meters->trips / ((double)(last - first) * 1e-9);
    return sum;
}
