/* Throttling: a peer's calls wait in its inbox while the replies to it are backed up. There they
 * withhold its credits, so it is held back itself, and no other peer is. */
#ifndef PPI_THROTTLE_H
#define PPI_THROTTLE_H

#include "core/link/outbox.h"

/* Roughly, the memory of the frames and the copies that wait for the peer. */
static inline uint64_t ppi_bytes_queued(const struct ppi_peer *peer)
{
    const uint64_t cost = ppi_outbox_unsent(&peer->outbox);
    return cost * PPI_FRAME_SIZE + peer->throttle.copied_bytes;
}

/* For replies in frames that have not left, and in offers that are not finished. */
void ppi_replies_add(struct ppi_peer *peer, uint64_t bytes);
void ppi_replies_remove(struct ppi_peer *peer, uint64_t bytes);
/* Both count other bytes that wait for the peer. `change` wraps around for a decrease. Any thread
 * may count the replies that it leaves for the peer's lane to send. */
static inline void ppi_throttle_add_relayed(struct ppi_peer *peer, uint64_t change)
{
    atomic_fetch_add(&peer->throttle.relayed_bytes, change);
}

static inline void ppi_throttle_add_copies(struct ppi_peer *peer, uint64_t change)
{
    peer->throttle.copied_bytes += change;
}

static inline uint64_t ppi_queued_reply_bytes(const struct ppi_peer *peer)
{
    return peer->throttle.reply_bytes;
}

static inline uint64_t ppi_queued_copy_bytes(const struct ppi_peer *peer)
{
    return peer->throttle.copied_bytes;
}

/* The inbox says whether it holds a call back, each time that it is advanced. */
static inline void ppi_set_holding_calls(struct ppi_peer *peer, bool is_holding)
{
    peer->throttle.is_holding_calls = is_holding;
}

static inline bool ppi_is_holding_calls(const struct ppi_peer *peer)
{
    return peer->throttle.is_holding_calls;
}

/* Has the peer's calls handled again, if they are throttled and need not be. */
void ppi_throttle_review(struct ppi_peer *peer);

bool ppi_replies_exceed_allowance(const struct ppi_peer *peer);

/* Throttling ends at the latest when no reply waits. Replies can always leave while the peer makes
 * progress, if need be through the bypass, so throttling never deadlocks. */
static inline bool ppi_has_waiting_replies(const struct ppi_peer *peer)
{
    const struct ppi_throttle *throttle = &peer->throttle;
    return (throttle->reply_bytes |
            atomic_load_explicit(&throttle->relayed_bytes, memory_order_relaxed)) != 0;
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
