/* Collectives that the core uses itself. */
#ifndef PPI_COLLECTIVE_H
#define PPI_COLLECTIVE_H

#include "core/job.h"

/* pp_quiesce, with the checks done. */
pp_status ppi_quiesce(struct ppi_job *job);

#endif
