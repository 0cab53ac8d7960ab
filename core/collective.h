/* Collectives that the core uses itself. */
#ifndef PPI_COLLECTIVE_H
#define PPI_COLLECTIVE_H

#include "core/job.h"

/* Replaces each value with its sum over all ranks. With none, it is a barrier. */
pp_status ppi_sum(pp_port *lane, uint64_t *values, size_t count);

#endif
