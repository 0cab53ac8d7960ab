/* Prints results in ucx_perftest's eight columns: as a table, as CSV or as JSON. */
#pragma once

#include "plan.h"

struct report {
    const struct plan *plan; /* NULL where no figures are printed. */
    bool describes;          /* Whether to print the box that describes the test. */

    const struct step *step; /* The step under way. */
    char provider[64];
    int ranks;
    bool has_heading;
    double percentile; /* The percentile that the heading names. */
};

/* Times are in seconds for each message or operation. "Average" is since the line before, and
 * "overall" since the start. */
struct figures {
    uint64_t iterations;
    double percentile, average, overall;
    double average_rate, overall_rate;
};

/* Call this after the ranks have started, and before the clock starts. */
void report_start(struct report *report, const char *provider, int ranks);
/* From any thread. */
void report_progress(const struct report *report, size_t thread, const struct figures *figures);
void report_final(const struct report *report, const struct figures *figures);
void report_failure(const struct report *report, const char *reason);
