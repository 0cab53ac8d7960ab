/* The bytes that a lane spends on rendezvous at once, given out in order of asking. */
#ifndef PPI_BUDGET_H
#define PPI_BUDGET_H

#include "core/arrival.h"

/* False if the arrival must wait; its peer is attended when its turn comes. Whatever its size, the
 * oldest is admitted once the budget is unused. */
bool ppi_budget_admit(struct ppi_arrival *arrival);
void ppi_budget_release(struct ppi_arrival *arrival);
/* The peer has nothing that waits any more. */
void ppi_budget_withdraw(struct ppi_peer *peer);

/* Memory for an admitted arrival, or NULL. Spare blocks count against the budget too. */
void *ppi_budget_take(pp_port *lane, uint64_t size);

#endif
