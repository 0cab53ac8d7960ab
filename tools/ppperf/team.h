/* Runs a test's loops, on a thread for each lane. */
#pragma once

#include "run.h"

/* The calling thread takes lane 0. A run that has a meter leads the test, and leaves its times in
 * the meter. */
void team_work(struct team *team, const struct report *report);
