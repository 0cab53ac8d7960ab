/* The arrivals of ordered actions, which are handled in the order of sending. */
#pragma once

#include "core/state/peer.h"

/* Advances the arrivals, and delivers those whose turn has come. `is_disconnected` says that the
 * peer is lost and its links are closed. */
void ppi_ordered_advance(struct ppi_peer *peer, bool is_disconnected);
