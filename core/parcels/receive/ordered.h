/* The part of an inbox that is handled in order. */
#ifndef PPI_ORDERED_H
#define PPI_ORDERED_H

#include "core/state/peer.h"

/* Moves the arrivals on, and hands over those whose turn it is. `is_cut` says that the peer is lost
 * and its links are closed. */
void ppi_ordered_advance(struct ppi_peer *peer, bool is_cut);

#endif
