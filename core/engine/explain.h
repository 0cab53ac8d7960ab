/* Says what each lane is waiting for, at a time set in advance. A timer does it, inside a pass, so
 * it needs no thread or signal, and a rank that is outside the library says nothing. */
#ifndef PPI_EXPLAIN_H
#define PPI_EXPLAIN_H

#include "core/state/job.h"

/* Before ppi_job_start. `tell` runs once for each lane, with its lock. It gets lines, the first of
 * which goes on from the rank's name, as in "waits in pp_barrier for rank 2". */
void ppi_explain_at(struct ppi_job *job, uint64_t time, void (*tell)(const char *lines));

#endif
