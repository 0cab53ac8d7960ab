/* The bytes that a lane spends on rendezvous at once, given out in order of asking. */
#ifndef PPI_BUDGET_H
#define PPI_BUDGET_H

#include "core/parcels/receive/arrival.h"

void ppi_budget_init(struct ppi_budget *budget);

static inline void ppi_budget_use_init(struct ppi_budget_use *use)
{
    ppi_list_init(&use->starved_node);
}

/* False if the arrival must wait; its peer is attended when its turn comes. Whatever its size, the
 * oldest is admitted once the budget holds nothing but what is parked, or whose sender has
 * stopped. */
bool ppi_budget_admit(struct ppi_arrival *arrival);
/* An arrival is parked while it waits for its placer, or for throttling to end. Either may depend
 * on another parcel, which must not wait for the budget in turn. */
void ppi_budget_park(struct ppi_arrival *arrival, bool is_parked);
void ppi_budget_release(struct ppi_arrival *arrival);

/* These go around each advance of the peer's inbox. A peer that asks for nothing in between loses
 * its place in the queue. */
static inline void ppi_budget_begin_advance(struct ppi_peer *peer)
{
    peer->budget_use.is_waiting = false;
}

void ppi_budget_end_advance(struct ppi_peer *peer);

static inline bool ppi_budget_is_awaited(const struct ppi_peer *peer)
{
    return peer->budget_use.is_waiting;
}

/* Whether an arrival of the peer's is charged, and is not parked. */
static inline bool ppi_budget_is_in_use(const struct ppi_peer *peer)
{
    return peer->budget_use.under_way > 0;
}

/* A stripe of it has landed. */
static inline void ppi_budget_note_progress(const struct ppi_arrival *arrival)
{
    if (arrival->charge > 0)
        arrival->peer->lane->budget.quiet_looks = 0;
}

/* Memory for an admitted arrival, or NULL. Spare blocks count against the budget too. */
void *ppi_budget_take(pp_port *lane, uint64_t size);

#endif
