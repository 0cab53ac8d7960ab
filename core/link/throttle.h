/* Throttling: a peer's calls wait in its inbox while the replies to that peer are backed up. The
 * waiting calls withhold the peer's credits, which slows that peer and no other. */
#pragma once

#include "core/link/outbox.h"

/* Estimates the memory of the frames and the copies that wait for the peer. */
static inline uint64_t ppi_bytes_queued(const struct ppi_peer *peer)
{
    const uint64_t cost = ppi_outbox_unsent(&peer->outbox);
    return cost * PPI_FRAME_SIZE + peer->throttle.copied_bytes;
}

/* These two count the replies in unsent frames and in unfinished offers. */
void ppi_replies_add(struct ppi_peer *peer, uint64_t bytes);
void ppi_replies_remove(struct ppi_peer *peer, uint64_t bytes);
/* These two count other bytes that wait for the peer. `change` wraps around for a decrease. Any
 * thread may count the relayed replies, which it leaves for the peer's lane to send. */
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

/* Each advance of the inbox records whether the inbox is holding a call back. */
static inline void ppi_set_holding_calls(struct ppi_peer *peer, bool is_holding)
{
    peer->throttle.is_holding_calls = is_holding;
}

static inline bool ppi_is_holding_calls(const struct ppi_peer *peer)
{
    return peer->throttle.is_holding_calls;
}

/* Schedules the peer if its calls are held back although its replies are no longer backed up. */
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

/* Whether the handler of a parcel with a call id must wait. A reply never waits. */
static inline bool ppi_is_throttled(const struct ppi_peer *peer, const struct ppi_action *action)
{
    return action->id >= PPI_OWN_ACTIONS && ppi_replies_are_backed_up(peer);
}
