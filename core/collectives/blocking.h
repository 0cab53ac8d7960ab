/* The collectives that quiescence uses. The caller holds the lane's lock. */
#pragma once

#include "core/state/job.h"

/* A lane runs one blocking collective at a time. Call ppi_sum and ppi_abort_sum between these two
 * functions. */
pp_status ppi_collective_enter(pp_port *lane, const char *caller, struct ppi_interrupt interrupt);
void ppi_collective_leave(pp_port *lane);

/* An allreduce: replaces each value with its sum over all ranks. */
pp_status ppi_sum(pp_port *lane, uint64_t *values, size_t count);
/* Called instead of ppi_sum by a rank that knows of a loss. Makes the sum fail on the other
 * ranks. */
void ppi_abort_sum(pp_port *lane, int lost);
/* Whether the call that has entered is interrupted. */
static inline bool ppi_collective_is_interrupted(const pp_port *lane)
{
    return ppi_is_interrupted(lane->collectives.interrupt);
}
