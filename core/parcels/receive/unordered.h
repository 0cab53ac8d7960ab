/* The part of an inbox that is handled in any order. */
#ifndef PPI_UNORDERED_H
#define PPI_UNORDERED_H

#include "core/state/peer.h"

/* Moves the arrivals on, and hands over those that are complete. `is_cut` says that the peer is
 * lost and its links are closed. */
void ppi_unordered_advance(struct ppi_peer *peer, bool is_cut);

/* Asks the placers again about a few of the parcels that they have put off. */
void ppi_unordered_retry(struct ppi_peer *peer);

#endif
