/* Runs a test's loops, on a thread for each lane. */
#ifndef PPPERF_CREW_H
#define PPPERF_CREW_H

#include "run.h"

/* The calling thread takes lane 0. Runs that have a meter lead, and leave their times in it. */
void crew_work(struct crew *crew, const struct report *report);

#endif
