/* pp_flush, and the waits that it shares with pp_send and the collectives. */
#include "core/engine/flush.h"

#include "core/engine/pending.h"
#include "core/engine/progress.h"
#include "core/link/burst.h"
#include "core/memory/access.h"
#include "core/parcels/rendezvous/offer.h"
#include "core/state/lost_ranks.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"
#include "core/state/work_item.h"

struct mark {
    struct ppi_peer *peer;
    uint32_t cost;
};

static bool has_left(const struct mark *mark)
{
    return !ppi_is_before(ppi_outbox_departed(&mark->peer->outbox), mark->cost);
}

static bool has_left_or_never_will(void *context)
{
    const struct mark *mark = context;
    return has_left(mark) || mark->peer->failure != PP_OK;
}

pp_status ppi_await_departure(struct ppi_peer *peer, uint32_t slack, const char *caller)
{
    struct mark mark = {peer, peer->outbox.queued - slack};
    ppi_block(peer->lane, (struct ppi_cause){caller, peer}, has_left_or_never_will, &mark);
    return has_left(&mark) ? PP_OK : ppi_peer_fail(peer);
}

void ppi_flush_begin(struct ppi_peer *peer)
{
    ppi_burst_seal(peer);
    ppi_outbox_transmit(peer);
}

/* A place in a series of frames, offers or accesses, which other threads may go on adding to. */
struct turn {
    struct ppi_peer *peer;
    uint32_t number;
};

static void await(struct ppi_peer *peer, ppi_condition is_over, struct turn *turn)
{
    ppi_block(peer->lane, (struct ppi_cause){"pp_flush", peer}, is_over, turn);
}

bool ppi_peer_has_unsent_frames(const struct ppi_peer *peer)
{
    return peer->failure == PP_OK &&
           (peer->burst.frame || peer->outbox.queued != peer->outbox.spent);
}

bool ppi_peer_is_flushed(const struct ppi_peer *peer)
{
    return ppi_list_is_empty(&peer->offers) &&
           ppi_accesses_have_left(peer, peer->memory.last_access) &&
           !ppi_peer_has_unsent_frames(peer);
}

static bool offers_are_over(void *context)
{
    const struct turn *turn = context;
    return ppi_offers_are_over(turn->peer, turn->number);
}

static bool accesses_have_left(void *context)
{
    const struct turn *turn = context;
    return ppi_accesses_have_left(turn->peer, turn->number);
}

static pp_status flush_peer(struct ppi_peer *peer)
{
    /* These first, as they may turn into frames. */
    struct turn accesses = {peer, peer->memory.last_access};
    if (!accesses_have_left(&accesses)) {
        await(peer, accesses_have_left, &accesses);
        if (peer->failure != PP_OK)
            return ppi_peer_fail(peer);
    }
    struct turn offers = {peer, peer->last_offer};
    ppi_flush_begin(peer);
    pp_status status = ppi_await_departure(peer, 0, "pp_flush");
    if (offers_are_over(&offers))
        return status;
    await(peer, offers_are_over, &offers);
    return peer->failure == PP_OK ? status : ppi_peer_fail(peer);
}

static pp_status flush_peers(pp_port *lane)
{
    pp_status status = PP_OK;
    ppi_flush_bursts(lane);
    /* Handlers run while it waits, and may send to a peer that it has passed already. So may
     * other threads, but those might never stop: once one has been here, this round is the last. */
    const unsigned handovers = lane->mutex.handovers;
    for (bool has_waited = true; has_waited;) {
        has_waited = false;
        PPI_EACH (struct ppi_list, node, &lane->all_peers) {
            struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
            if (ppi_peer_is_flushed(peer))
                continue;
            has_waited = true;
            pp_status outcome = flush_peer(peer);
            status = status == PP_OK ? outcome : status;
        }
        if (lane->job->is_multithreaded && lane->mutex.handovers != handovers)
            break;
    }
    return status;
}

/* Whether the end of this process could still destroy something that has left for the peer. Small
 * signals count too: they are not acknowledged, but travel ahead of the request on its link. */
static bool has_unacknowledged(const struct ppi_peer *peer)
{
    return peer->failure == PP_OK &&
           (peer->outbox.unacknowledged_bytes > 0 || !ppi_list_is_empty(&peer->memory.moving));
}

static void request_ack(struct ppi_peer *peer)
{
    struct ppi_outbox *outbox = &peer->outbox;
    ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_ACK_REQUEST});
    /* Control frames leave before any frame of parcels. */
    outbox->flush_to = outbox->sequence;
    PPI_EACH (struct ppi_list, node, &outbox->control)
        outbox->flush_to++;
    ppi_outbox_transmit(peer);
}

static bool is_acknowledged(void *context)
{
    const struct turn *turn = context;
    const struct ppi_peer *peer = turn->peer;
    /* The lane acts on the job's news of a loss only in a full pass. */
    return !has_unacknowledged(peer) || !ppi_is_before(peer->outbox.acknowledged, turn->number) ||
           ppi_is_gone(peer->lane->job, peer->rank);
}

/* A completed send is not a delivered one: a socket that is closed with unread input is reset, and
 * both kernels and libfabric then drop what they hold. Only the peer's library can say that it has
 * the frames, which its background thread does while its program computes. No handler runs
 * meanwhile, since what it sent would have to be flushed in turn. */
static void await_acks(pp_port *lane)
{
    PPI_EACH (struct ppi_list, node, &lane->all_peers) {
        struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
        peer->outbox.flush_to = peer->outbox.acknowledged;
        if (has_unacknowledged(peer))
            request_ack(peer);
    }
    PPI_EACH (struct ppi_list, node, &lane->all_peers) {
        struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
        ppi_block_without_callbacks(lane, (struct ppi_cause){"pp_flush", peer}, is_acknowledged,
                                    &(struct turn){peer, peer->outbox.flush_to});
    }
}

pp_status pp_flush(pp_port *port)
{
    pp_status status = ppi_require_may_block(port, "pp_flush");
    if (status != PP_OK)
        return status;
    ppi_lock(port);
    /* Replies and refusals that other threads left. */
    if (ppi_has_errands(port))
        ppi_pass(port);
    status = flush_peers(port);
    await_acks(port);
    return ppi_unlock_with(port, status);
}
