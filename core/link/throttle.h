/* Throttling: a peer's calls wait in its inbox while the replies to it are backed up. There they
 * withhold its credits, so it is held back itself, and no other peer is. */
#ifndef PPI_THROTTLE_H
#define PPI_THROTTLE_H

#include "core/state/peer.h"

/* Roughly, the memory of the frames and the copies that wait for the peer. */
static inline uint64_t ppi_bytes_queued(const struct ppi_peer *peer)
{
    const uint64_t cost = peer->outbox.queued - peer->outbox.spent;
    return cost * PPI_FRAME_SIZE + peer->offered_copies;
}

/* For replies in frames that have not left, and in offers that are not finished. */
void ppi_replies_add(struct ppi_peer *peer, uint64_t bytes);
void ppi_replies_remove(struct ppi_peer *peer, uint64_t bytes);
/* Has the peer's calls handled again, if they are throttled and need not be. */
void ppi_throttle_review(struct ppi_peer *peer);

bool ppi_replies_exceed_allowance(const struct ppi_peer *peer);

/* Throttling ends at the latest when no reply waits. Replies can always leave while the peer makes
 * progress, if need be through the bypass, so throttling never deadlocks. */
static inline bool ppi_has_waiting_replies(const struct ppi_peer *peer)
{
    const struct ppi_replies *replies = &peer->replies;
    return (replies->bytes | atomic_load_explicit(&replies->relayed, memory_order_relaxed)) != 0;
}

static inline bool ppi_replies_are_backed_up(const struct ppi_peer *peer)
{
    return PPI_UNLIKELY(ppi_has_waiting_replies(peer)) && ppi_replies_exceed_allowance(peer);
}

/* For a parcel that has a call's id: whether its handler must wait. A reply's never does. */
static inline bool ppi_is_throttled(const struct ppi_peer *peer, const struct ppi_action *action)
{
    return action->id >= PPI_OWN_ACTIONS && ppi_replies_are_backed_up(peer);
}

#endif
