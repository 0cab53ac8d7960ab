/* The receive budget limits the memory that a lane spends on rendezvous at once. Peers are served
 * first come, first served. */
#pragma once

#include "core/parcels/receive/arrival.h"

void ppi_budget_init(struct ppi_budget *budget);

static inline void ppi_budget_use_init(struct ppi_budget_use *use)
{
    ppi_list_init(&use->waiting_node);
}

/* Charges the arrival to the budget. Returns false if the arrival must wait, and its peer is then
 * scheduled when its turn comes. The oldest arrival is admitted whatever its size, once the budget
 * holds only parked arrivals and those of suspended peers. */
bool ppi_budget_admit(struct ppi_arrival *arrival);
/* An arrival is parked while it waits for its placer, or for throttling to end. Either may depend
 * on another parcel, so a parked arrival must not keep that parcel waiting for the budget. */
void ppi_budget_park(struct ppi_arrival *arrival, bool is_parked);
void ppi_budget_release(struct ppi_arrival *arrival);

/* These two go around each advance of the peer's inbox. A peer that asks for no budget in between
 * loses its place in the queue. */
static inline void ppi_budget_begin_advance(struct ppi_peer *peer)
{
    peer->budget_use.is_waiting = false;
}

void ppi_budget_end_advance(struct ppi_peer *peer);

/* Whether an arrival of the peer's is waiting for budget. */
static inline bool ppi_budget_is_awaited(const struct ppi_peer *peer)
{
    return peer->budget_use.is_waiting;
}

/* Whether an arrival of the peer's is charged, and is not parked. */
static inline bool ppi_budget_is_in_use(const struct ppi_peer *peer)
{
    return peer->budget_use.under_way > 0;
}

/* Records that a stripe of the arrival has landed. */
static inline void ppi_budget_note_progress(const struct ppi_arrival *arrival)
{
    if (arrival->charge > 0)
        arrival->peer->lane->budget.idle_checks = 0;
}

/* Allocates memory for an admitted arrival, or returns NULL. The pool's spare blocks count against
 * the budget too. */
void *ppi_budget_take(pp_port *lane, uint64_t size);
