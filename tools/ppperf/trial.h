/* One rank's part in one test, from pp_open to pp_close. */
#ifndef PPPERF_TRIAL_H
#define PPPERF_TRIAL_H

#include "job.h"
#include "report.h"

enum outcome {
    TRIAL_PASSED,
    TRIAL_FAILED, /* Every rank knows, and they can go on to the next. */
    TRIAL_BROKEN, /* A rank is gone, or out of step. */
};

/* Runs the report's step, and prints its figures if it passes. If not, `refusal` says why. */
enum outcome run_trial(const struct job *job, struct report *report);

/* In place of a test that this rank refuses. A rank that was given another would wait for it. */
bool all_ranks_refuse(const struct job *job);

#endif
