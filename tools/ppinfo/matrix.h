/* What the check found, on all hosts. */
#ifndef PPINFO_MATRIX_H
#define PPINFO_MATRIX_H

#include "system/locality.h"
#include "trial.h"

/* These travel between ranks as they are. */

struct site {
    struct ppi_host_name host;
    struct ppi_locality locality;
};

/* A rail is named by its provider and device, as in "tcp eth0". */
struct rail_name {
    char provider[40];
    char device[32];
};

struct result {
    uint32_t from, to; /* Ranks. */
    struct rail_name rail;
    char their_device[32];
    char failure[TRIAL_REASON_SIZE]; /* Empty if it passed. */
};

struct findings {
    const struct site *sites; /* By rank. */
    int *ranks;               /* Those that took part, in order. */
    size_t rank_count;
    bool is_one_host;
    /* In the order of `from`. One with `to` equal to `from` is a port that is down. */
    const struct result *results;
    size_t result_count, failures;
};

void print_findings(const struct findings *findings);
void write_findings(const struct findings *findings);

#endif
