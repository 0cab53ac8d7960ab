/* One rank's part in one test, from pp_open to pp_close. */
#pragma once

#include "job.h"
#include "report.h"

enum outcome {
    TRIAL_PASSED,
    TRIAL_FAILED, /* Every rank knows of the failure, and can go on to the next test. */
    TRIAL_BROKEN, /* A rank is gone, or out of step. */
};

/* Runs the report's step, and prints its figures if it passes. Otherwise `refusal` says why it
 * failed. */
enum outcome run_trial(const struct job *job, struct report *report);

/* Replaces a test that this rank refuses. Without this call, a rank that was given a different test
 * would wait for this rank. */
bool all_ranks_refuse(const struct job *job);
