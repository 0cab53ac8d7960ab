/* The results of ppinfo --check from all hosts, and their output. */
#pragma once

#include "system/locality.h"
#include "trial.h"

/* The next three structs travel between ranks as they are. */

struct rank_location {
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
    char failure[TRIAL_REASON_SIZE]; /* Empty if the trial passed. */
};

struct check_report {
    const struct rank_location *locations; /* By rank. */
    int *ranks;                            /* The ranks that took part, in ascending order. */
    size_t rank_count;
    bool is_one_host;
    /* Sorted by `from`. A result whose `to` equals its `from` is a port that is down. */
    const struct result *results;
    size_t result_count, failures;
};

void print_check_report(const struct check_report *report);
void write_check_report(const struct check_report *report);
