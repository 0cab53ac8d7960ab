/* A lane's queue holds the parcels of queued actions until pp_take. While the queue is full, such
 * parcels wait in their senders' inboxes, where they withhold credits. */
#pragma once

#include "core/link/client_watch.h"

void ppi_queue_init(struct ppi_queue *queue);
void ppi_queue_free(pp_port *lane);

/* Whether the peer's parcels for queued actions must wait. Quiescence and closing need a rank's
 * parcels to be handled, but not a client's. */
static inline bool ppi_queue_holds_back(const struct ppi_peer *peer)
{
    const pp_port *lane = peer->lane;
    return PPI_UNLIKELY(lane->queue.is_full) && ppi_peer_is_active(peer) &&
           (ppi_is_client(peer) || (!lane->job->is_quiescing && lane->job->phase == PPI_RUNNING));
}

static inline bool ppi_waits_for_queue(const struct ppi_peer *peer, const struct ppi_action *action)
{
    return PPI_UNLIKELY(action->is_queued) && ppi_queue_holds_back(peer);
}

/* Has the peer scheduled when the queue has room again. */
static inline void ppi_queue_add_waiter(struct ppi_peer *peer)
{
    ppi_list_add_once(&peer->lane->queue.waiters, &peer->inbox.queue_node);
}

static inline bool ppi_is_queue_waiter(const struct ppi_peer *peer)
{
    return ppi_is_listed(&peer->inbox.queue_node);
}

static inline void ppi_queue_remove_waiter(struct ppi_peer *peer)
{
    ppi_list_remove(&peer->inbox.queue_node);
}

/* Schedules the peers that wait for room. */
void ppi_queue_resume_waiters(pp_port *lane);
