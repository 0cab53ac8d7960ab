/* Takes one arrival through its stages, as far as the arrivals ahead of it allow. */
#pragma once

#include "base/units.h"
#include "core/link/credits.h"
#include "core/parcels/receive/arrival.h"

/* How long a sleeping lane waits before it asks a placer again. */
#define PPI_PLACER_RETRY (2 * PPI_MILLISECOND)

/* Sums up the arrivals that lie ahead of one arrival in its list. */
struct ppi_ahead {
    unsigned transfers;
    uint64_t bytes;
    bool blocks_admission;
    bool blocks_placer;
};

/* Sets how many credits the arrival withholds from its peer. */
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

/* Returns how much of an eager payload must have come before its parcel can advance. A placer is
 * asked as early as possible, which saves a copy of the chunks. */
uint64_t ppi_packed_bytes_needed(const struct ppi_arrival *arrival);

/* This function and the next may run a placer. */
void ppi_arrival_advance(struct ppi_arrival *arrival, const struct ppi_ahead *ahead);
/* A parcel that came whole from a lost peer is still handled, as far as the order allows. Any other
 * parcel fails, and so does one that its placer defers. */
void ppi_arrival_advance_after_loss(struct ppi_arrival *arrival, const struct ppi_ahead *ahead,
                                    bool is_ordered);

/* Adds an arrival that stays in its list to `ahead`. */
void ppi_note_ahead(struct ppi_ahead *ahead, const struct ppi_arrival *arrival);
