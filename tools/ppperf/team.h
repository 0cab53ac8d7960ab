/* Runs a test's loops, on a thread for each lane. */
#ifndef PPPERF_TEAM_H
#define PPPERF_TEAM_H

#include "run.h"

/* The calling thread takes lane 0. A run that has a meter leads the test, and leaves its times in
 * the meter. */
void team_work(struct team *team, const struct report *report);

#endif
