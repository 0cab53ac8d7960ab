/* The revocations that a lane has begun. */
#pragma once

#include "core/state/job.h"

void ppi_lane_memory_init(pp_port *lane);

static inline bool ppi_has_revocations(const pp_port *lane)
{
    return !ppi_list_is_empty(&lane->memory.revocations);
}

/* Has the lane check its revocations again, in this progress round or the next. */
void ppi_revocations_schedule(pp_port *lane);
