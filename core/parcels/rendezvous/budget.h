/* The bytes that a lane spends on rendezvous at once, given out in order of asking. */
#ifndef PPI_BUDGET_H
#define PPI_BUDGET_H

#include "core/parcels/inbox/arrival.h"

void ppi_budget_init(struct ppi_budget *budget);

/* False if the arrival must wait; its peer is attended when its turn comes. Whatever its size, the
 * oldest is admitted once the budget holds nothing but what is parked, or whose sender has
 * stopped. */
bool ppi_budget_admit(struct ppi_arrival *arrival);
/* An arrival is parked while it waits for its placer, or for throttling to end. Either may depend
 * on another parcel, which must not wait for the budget in turn. */
void ppi_budget_park(struct ppi_arrival *arrival, bool is_parked);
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
