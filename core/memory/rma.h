/* Accesses that a link carries out, with a key that the owner gave for it. */
#ifndef PPI_RMA_H
#define PPI_RMA_H

#include "core/memory/access.h"

/* How wide a signal a write's tag has room for. The rail has tags. */
static inline unsigned ppi_signal_bits_of(const struct ppi_rail *rail)
{
    return rail->tag_bits - ppi_value_shift(rail->tag_bits);
}

static inline bool ppi_signal_fits(const struct ppi_rail *rail, const struct ppi_access_args *args)
{
    return args->opcode == PPI_PUT_SIGNAL && args->value >> ppi_signal_bits_of(rail) == 0;
}

enum ppi_attempt ppi_rma_start(struct ppi_access *access);

/* A TAKEN or a SETTLED. False if it makes no sense. */
bool ppi_rma_take_signal_count(struct ppi_route *route, const struct ppi_region_control *signals);

/* The peer is lost, and its links are closed. Fails the parts that no rail has still to report. */
void ppi_rma_abandon(struct ppi_peer *peer);

#endif
