/* The arrivals of unordered actions, which are handled as soon as they are complete. */
#pragma once

#include "core/state/peer.h"

/* Advances the arrivals, and delivers those that are complete. `is_disconnected` says that the peer
 * is lost and its links are closed. */
void ppi_unordered_advance(struct ppi_peer *peer, bool is_disconnected);

/* Asks the placers again about some of the parcels that they have deferred. */
void ppi_unordered_retry(struct ppi_peer *peer);
