/* Reports what each lane is waiting for, at a time set in advance. A timer in a progress round does
 * this, so it needs no thread or signal, and a rank that is outside the library says nothing. */
#pragma once

#include "core/state/job.h"

/* Called before ppi_job_start. `report` runs once for each lane, under the lane's lock. Its first
 * line continues the rank's name, as in "waits in pp_barrier for rank 2". */
void ppi_explain_at(struct ppi_job *job, uint64_t time, void (*report)(const char *lines));
