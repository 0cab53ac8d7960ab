/* The peers of a lane that have a transfer under way, found without a walk over all peers.
 *
 * Whatever begins a transfer lists its peer. Nothing has to say when one ends: the next walk over
 * the list drops the peers that have none left. */
#ifndef PPI_PENDING_H
#define PPI_PENDING_H

#include "core/state/peer.h"

static inline void ppi_note_activity(struct ppi_peer *peer)
{
    if (!ppi_is_listed(&peer->active_node))
        ppi_list_append(&peer->lane->active, &peer->active_node);
}

/* Whether the lane has unsent frames, or a rendezvous or an access of its own that is not over. */
bool ppi_has_outgoing_transfers(pp_port *lane);

/* Sends what bursts have left in open frames. Runs no callback. Returns whether all frames have
 * left. */
bool ppi_flush_bursts(pp_port *lane);

#endif
