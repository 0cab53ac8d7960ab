/* Chooses the algorithm of a collective, and lists the flows of a large one. */
#pragma once

#include "core/collectives/records.h"

/* Decides what recursive doubling carries, and whether there are flows. Returns false if memory has
 * run out. */
bool ppi_plan_begin(struct ppi_collective *operation, const struct ppi_collective_call *call);
/* Makes the flows, unless they are made already or wait for the layout. Returns false if memory has
 * run out. */
bool ppi_plan_flows(struct ppi_collective *operation);
/* Takes what recursive doubling has brought, if the members agree. Returns false if memory has run
 * out. */
bool ppi_plan_note_agreement(struct ppi_collective *operation);
/* Follows the last message. It may find a mismatch. */
void ppi_plan_end(struct ppi_collective *operation);
