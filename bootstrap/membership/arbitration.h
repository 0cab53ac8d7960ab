/* Settles disputes. A dispute arises when a lane gives up on a rank that may still be running. The
 * two ranks cannot both stay in the job, so one is expelled, and is then lost to every rank. */
#pragma once

#include "bootstrap/membership/state.h"

/* Opens a dispute with `rank`, in which this rank has `role`. May be repeated. */
void ppi_dispute_open(struct ppi_detector *detector, int rank, enum ppi_dispute_role role);
/* Settles the disputes whose time has come. Returns when to call again. */
uint64_t ppi_disputes_settle(struct ppi_detector *detector);
