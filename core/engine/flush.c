/* pp_flush, pp_try_flush and pp_is_idle. */
#include "core/collectives/operation.h"
#include "core/engine/progress.h"
#include "core/engine/work_left.h"
#include "core/link/burst.h"
#include "core/link/client_watch.h"
#include "core/link/peer_loss.h"
#include "core/memory/access.h"
#include "core/parcels/send/backpressure.h"
#include "core/parcels/send/offer.h"
#include "core/state/lost_ranks.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/work_item.h"

/* A flush of one peer, which waits for one kind of work after another. */
struct flush {
    struct ppi_peer *peer;
    struct ppi_interrupt interrupt;
    bool (*is_over)(const struct ppi_peer *peer, uint32_t last);
    uint32_t last; /* The last of that work. Other threads may keep adding more. */
};

static bool is_over_or_interrupted(void *context)
{
    const struct flush *flush = context;
    return flush->is_over(flush->peer, flush->last) || ppi_is_interrupted(flush->interrupt);
}

/* Returns whether it had to wait. */
static bool await(struct flush *flush, bool (*is_over)(const struct ppi_peer *peer, uint32_t last),
                  uint32_t last)
{
    flush->is_over = is_over;
    flush->last = last;
    if (is_over(flush->peer, last))
        return false;
    ppi_block_on_peer(flush->peer, "pp_flush", is_over_or_interrupted, flush);
    return true;
}

static bool frames_have_left_or_never_will(const struct ppi_peer *peer, uint32_t cost)
{
    return ppi_outbox_has_departed(&peer->outbox, cost) || ppi_peer_is_lost(peer);
}

static pp_status flush_peer(struct ppi_peer *peer, struct ppi_interrupt interrupt)
{
    struct flush flush = {peer, .interrupt = interrupt};
    /* Accesses come first, because they may turn into frames. */
    if (await(&flush, ppi_accesses_have_left, ppi_last_access(peer)) && ppi_peer_is_lost(peer))
        return ppi_peer_fail(peer);
    const uint32_t last_offer = ppi_last_offer(peer);
    ppi_flush_begin(peer);
    const uint32_t cost = ppi_outbox_queued(&peer->outbox);
    await(&flush, frames_have_left_or_never_will, cost);
    const bool is_incomplete = await(&flush, ppi_offers_are_over, last_offer) ||
                               !ppi_outbox_has_departed(&peer->outbox, cost);
    return is_incomplete && ppi_peer_is_lost(peer) ? ppi_peer_fail(peer) : PP_OK;
}

static pp_status flush_peers(pp_port *lane, struct ppi_interrupt interrupt)
{
    pp_status status = PP_OK;
    ppi_flush_bursts(lane);
    /* Handlers run during a wait, and may send to a peer that was already flushed, so the loop
     * repeats. Other threads may send too, and might never stop, so the loop ends once another
     * thread has held the lock. Clients may never stop calling either, so each is flushed once. */
    const unsigned handovers = lane->lock.handovers;
    for (bool has_waited = true, is_first = true; has_waited && !ppi_is_interrupted(interrupt);
         is_first = false) {
        has_waited = false;
        PPI_EACH_PEER_BLOCKING(peer, lane)
        {
            if (!ppi_peer_has_work(peer, PPI_UNFLUSHED) || (!is_first && ppi_is_client(peer)))
                continue;
            has_waited = true;
            pp_status outcome = flush_peer(peer, interrupt);
            status = status == PP_OK ? outcome : status;
        }
        if (lane->job->is_multithreaded && lane->lock.handovers != handovers)
            break;
    }
    return status;
}

/* Whether the exit of this process could still destroy data that was sent to the peer. Small
 * signals count too: they are not acknowledged, but travel on the same link ahead of the
 * ACK_REQUEST. */
static bool has_unacknowledged(const struct ppi_peer *peer)
{
    return !ppi_peer_is_lost(peer) &&
           (ppi_outbox_awaits_ack(&peer->outbox) || ppi_has_accesses_in_flight(peer));
}

static bool is_acknowledged(const struct ppi_peer *peer, uint32_t last)
{
    (void)last;
    /* A round without callbacks does no loss handling, so consult the job's list directly. */
    return !has_unacknowledged(peer) || ppi_outbox_is_confirmed(&peer->outbox) ||
           ppi_peer_is_gone(peer);
}

/* A send completion does not prove delivery: a socket that is closed with unread input is reset,
 * and both kernels and libfabric then drop what they hold. Only the peer's library can acknowledge
 * the frames, which its background thread does while its program computes. No handler runs during
 * the wait for a rank, because whatever a handler sent would have to be flushed in turn. But one
 * client must not keep the others waiting. */
static void await_acks(pp_port *lane, struct ppi_interrupt interrupt)
{
    PPI_EACH_PEER (peer, lane)
        ppi_outbox_confirm(peer, has_unacknowledged(peer));
    PPI_EACH_PEER_BLOCKING(peer, lane)
    {
        if (ppi_is_client(peer))
            await(&(struct flush){peer, .interrupt = interrupt}, is_acknowledged, 0);
    }
    PPI_EACH_PEER_BLOCKING(peer, lane)
    {
        if (!ppi_is_client(peer))
            ppi_block_without_callbacks(
                lane, (struct ppi_wait_reason){"pp_flush", peer}, is_over_or_interrupted,
                &(struct flush){peer, interrupt, .is_over = is_acknowledged});
    }
}

pp_status pp_flush(pp_port *port)
{
    pp_status status = ppi_require_may_block(port, "pp_flush");
    if (status != PP_OK)
        return status;
    const struct ppi_interrupt interrupt = ppi_interrupt_watch(&port->interrupts);
    ppi_lock(port);
    /* Other threads may have posted replies and refusals as work items. */
    if (ppi_has_work_items(port))
        ppi_progress_round(port);
    struct ppi_client_watch watch;
    ppi_client_watch_begin(port, &watch, NULL, "pp_flush");
    status = flush_peers(port, interrupt);
    await_acks(port, interrupt);
    ppi_client_watch_end(port, &watch);
    if (ppi_is_interrupted(interrupt))
        status = ppi_fail(PP_ERR_CANCELED, "pp_flush was interrupted; what was sent still leaves");
    return ppi_unlock_with(port, status);
}

pp_status pp_try_flush(pp_port *port)
{
    pp_status status = ppi_require_phase(port, PPI_RUNNING, "pp_try_flush");
    if (status != PP_OK)
        return status;
    ppi_lock(port);
    ppi_flush_bursts(port);
    if (ppi_lane_has_work(port, 0, PPI_UNSENT_FRAMES))
        status = ppi_fail(PP_AGAIN, "pp_try_flush: some frames wait for a link, a credit or room; "
                                    "they will leave without another call");
    return ppi_unlock_with(port, status);
}

int pp_is_idle(const pp_port *port)
{
    if (!port)
        return 1;
    pp_port *lane = port->job->lanes[port->index];
    ppi_lock(lane);
    const bool is_idle =
        !ppi_lane_has_work(lane, PPI_POSTED_OPERATIONS | PPI_UNREAD_INPUT, PPI_TRANSFERS) &&
        !ppi_collectives_move_data(lane);
    ppi_unlock(lane);
    return is_idle;
}
