/* Accesses by RMA, with the remote key that the owner gave for each link. */
#pragma once

#include "core/memory/access.h"

/* How many bits of a signal's value fit in a write's tag. */
static inline unsigned ppi_signal_bits_of(const struct ppi_rail *rail)
{
    return rail->tag_bits - ppi_value_shift(rail->tag_bits);
}

static inline bool ppi_signal_fits(const struct ppi_rail *rail, const struct ppi_access_args *args)
{
    return args->opcode == PPI_PUT_SIGNAL && !rail->caps.signals_in_frames &&
           args->value >> ppi_signal_bits_of(rail) == 0;
}

enum ppi_attempt ppi_rma_start(struct ppi_access *access);

/* Handles the owner's count of signals, in TAKEN or SETTLED. Returns false if the message is
 * invalid. */
bool ppi_rma_take_signal_count(struct ppi_route *route, const struct ppi_region_control *signals);

/* Once the peer is lost and its links are closed, fails the parts that the rails have finished
 * with. */
void ppi_rma_abandon(struct ppi_peer *peer);

/* Posts the flushes that found no room before. */
void ppi_rma_post_flushes(struct ppi_peer *peer);
