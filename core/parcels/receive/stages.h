/* One arrival's way through its stages, as far as those ahead of it allow. */
#ifndef PPI_STAGES_H
#define PPI_STAGES_H

#include "base/units.h"
#include "core/link/credits.h"
#include "core/parcels/receive/arrival.h"

/* How long a sleeping lane waits before it asks a placer again. */
#define PPI_PLACER_RETRY (2 * PPI_MILLISECOND)

/* What lies ahead of an arrival in its list. */
struct ppi_ahead {
    unsigned transfers;
    uint64_t bytes;
    bool blocks_admission;
    bool blocks_placer;
};

static inline void ppi_hold_credits(struct ppi_arrival *arrival, uint32_t credits)
{
    ppi_credits_hold(&arrival->peer->credits, credits - arrival->credits);
    arrival->credits = credits;
}

static inline bool ppi_is_assembling(const struct ppi_arrival *arrival)
{
    return arrival == arrival->peer->inbox.assembling;
}

static inline bool ppi_arrival_is_complete(const struct ppi_arrival *arrival)
{
    return arrival->stage == PPI_COMPLETE && !ppi_is_assembling(arrival);
}

/* How much of a pushed head must be here before its parcel can move on. A placer is asked as soon
 * as it can be, which saves the chunks a copy. */
uint64_t ppi_packed_bytes_needed(const struct ppi_arrival *arrival);

/* Both may ask a placer. */
void ppi_arrival_advance(struct ppi_arrival *arrival, const struct ppi_ahead *ahead);
/* What came whole from a lost peer is still handled, as far as the order allows. What its
 * placer puts off is dropped. */
void ppi_arrival_advance_after_loss(struct ppi_arrival *arrival, const struct ppi_ahead *ahead,
                                    bool is_ordered);

/* For one that stays in its list. */
void ppi_note_ahead(struct ppi_ahead *ahead, const struct ppi_arrival *arrival);

#endif
