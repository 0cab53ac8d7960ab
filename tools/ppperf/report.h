/* Prints results in ucx_perftest's eight columns, as a table or as CSV. */
#ifndef PPPERF_REPORT_H
#define PPPERF_REPORT_H

#include "options.h"

enum stage { STAGE_PROGRESS, STAGE_FINAL };

/* Times are in seconds for each message or operation. */
struct figures {
    uint64_t iterations;
    double median;
    double average; /* Since the line before. */
    double overall; /* Since the start. */
};

void report_heading(const struct options *options, const char *provider, int ranks);
void report_line(const struct options *options, enum stage stage, const struct figures *figures);

#endif
