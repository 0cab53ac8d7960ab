/* Declares a peer lost, for good. The peer's pending work fails only when the peer next makes
 * progress, so these functions are safe anywhere under the lane's lock. They do nothing to a peer
 * that is lost already. */
#pragma once

#include "core/state/peer.h"

/* Every lane and every other rank learns of the loss. The peer's work fails with `failure`. */
void ppi_peer_lose(struct ppi_peer *peer, pp_status failure, const char *reason);
void ppi_peer_lose_for_memory(struct ppi_peer *peer);
/* Loses a peer on this lane alone, because the job has lost its rank already. */
void ppi_peer_lose_locally(struct ppi_peer *peer, const char *reason);

/* Like ppi_peer_lose_locally, but drops the parcels that have come and are still unread. */
void ppi_peer_cut_off(struct ppi_peer *peer, const char *reason);

/* Whether the port has given up on the peer, which this lane may have yet to act on. */
bool ppi_peer_is_gone(const struct ppi_peer *peer);

/* How much memory a connected peer may make this port hold for it, beyond its credits. */
static inline uint64_t ppi_flood_limit(const struct ppi_peer *peer)
{
    return ppi_max(peer->lane->job->settings.max_backlog / 4, 64 * PPI_MIB);
}

/* Loses a connected peer that is past that limit, and returns whether it did. */
bool ppi_peer_lose_if_flooding(struct ppi_peer *peer);
