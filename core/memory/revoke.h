/* Revocations that a lane has begun. */
#ifndef PPI_REVOKE_H
#define PPI_REVOKE_H

#include "core/state/job.h"

void ppi_revocations_init(pp_port *lane);
/* A guest has left, so have the lane look at them again in this pass or the next. */
void ppi_revocations_hurry(pp_port *lane);

#endif
