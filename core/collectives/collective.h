/* Collectives that the core uses itself. The caller holds the lane's lock. */
#ifndef PPI_COLLECTIVE_H
#define PPI_COLLECTIVE_H

#include "core/state/job.h"

/* A lane takes one collective at a time. The two below come between these. */
pp_status ppi_collective_enter(pp_port *lane, const char *caller);
void ppi_collective_leave(pp_port *lane);

/* For quiescence: replaces each of a few values with its sum over all ranks. */
pp_status ppi_sum(pp_port *lane, uint64_t *values, size_t count);
/* In place of that, for a rank that knows of a loss: fails the sum on the other ranks. */
void ppi_abort_sum(pp_port *lane, int lost);

#endif
