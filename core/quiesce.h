/* Waiting until nothing is under way anywhere in the job. */
#ifndef PPI_QUIESCE_H
#define PPI_QUIESCE_H

#include "core/job.h"

/* pp_quiesce, with the checks done. Called with no lock. */
pp_status ppi_quiesce(struct ppi_job *job);

#endif
