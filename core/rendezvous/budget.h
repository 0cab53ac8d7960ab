/* The bytes that a lane spends on rendezvous at once, given out in order of asking. */
#ifndef PPI_BUDGET_H
#define PPI_BUDGET_H

#include "core/parcels/arrival.h"

void ppi_budget_init(struct ppi_budget *budget);

/* False if the arrival must wait; its peer is attended when its turn comes. Whatever its size, the
 * oldest is admitted once the budget holds nothing but what is deferred, or whose sender has
 * stopped. */
bool ppi_budget_admit(struct ppi_arrival *arrival);
/* A placer that says PP_AGAIN may be waiting for another parcel, which must not wait in turn. */
void ppi_budget_defer(struct ppi_arrival *arrival, bool is_deferred);
void ppi_budget_release(struct ppi_arrival *arrival);
/* The peer has nothing that waits any more. */
void ppi_budget_withdraw(struct ppi_peer *peer);

/* A stripe of it has landed. */
static inline void ppi_budget_note_progress(const struct ppi_arrival *arrival)
{
    if (arrival->charge > 0)
        arrival->peer->lane->budget.quiet_looks = 0;
}

/* Memory for an admitted arrival, or NULL. Spare blocks count against the budget too. */
void *ppi_budget_take(pp_port *lane, uint64_t size);

#endif
