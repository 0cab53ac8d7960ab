/* pp_flush, and the waits that it shares with pp_send and the collectives. */
#include "core/frames/flush.h"

#include "core/frames/burst.h"
#include "core/memory/access.h"
#include "core/progress.h"
#include "core/rendezvous/offer.h"
#include "core/threads/errand.h"
#include "core/threads/lock.h"
#include "core/threads/wait.h"

struct mark {
    struct ppi_peer *peer;
    uint32_t cost;
};

static bool has_left(const struct mark *mark)
{
    return !ppi_is_before(mark->peer->outbox.spent, mark->cost);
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
    peer->outbox.drains += ppi_outbox_is_drained(peer);
    ppi_burst_seal(peer);
    ppi_outbox_drain(peer);
}

/* A place in a series of drains, offers or accesses, which other threads may go on adding to. */
struct turn {
    struct ppi_peer *peer;
    uint32_t number;
};

static void await(struct ppi_peer *peer, ppi_condition is_over, struct turn *turn)
{
    ppi_block(peer->lane, (struct ppi_cause){"pp_flush", peer}, is_over, turn);
}

static bool is_drained(void *context)
{
    const struct turn *turn = context;
    return ppi_outbox_is_drained(turn->peer) || turn->peer->outbox.drains != turn->number;
}

pp_status ppi_flush_end(struct ppi_peer *peer)
{
    const struct mark mark = {peer, peer->outbox.drain_to};
    await(peer, is_drained, &(struct turn){peer, peer->outbox.drains});
    /* A peer that took it all and then left is no failure. */
    return has_left(&mark) ? PP_OK : ppi_peer_fail(peer);
}

bool ppi_peer_is_flushed(const struct ppi_peer *peer)
{
    return ppi_list_is_empty(&peer->offers) &&
           ppi_accesses_have_left(peer, peer->memory.last_access) &&
           (peer->failure != PP_OK ||
            (!peer->burst.frame && peer->outbox.queued == peer->outbox.spent));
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
    pp_status status = ppi_flush_end(peer);
    if (offers_are_over(&offers))
        return status;
    await(peer, offers_are_over, &offers);
    return peer->failure == PP_OK ? status : ppi_peer_fail(peer);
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
    ppi_flush_bursts(port);
    /* Handlers run while it waits, and may send to a peer that it has passed already. So may
     * other threads, but those might never stop: once one has been here, this round is the last. */
    const unsigned handovers = port->mutex.handovers;
    for (bool has_waited = true; has_waited;) {
        has_waited = false;
        PPI_EACH (struct ppi_list, node, &port->all_peers) {
            struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
            if (ppi_peer_is_flushed(peer) &&
                (peer->failure != PP_OK || !ppi_outbox_may_be_held(peer)))
                continue;
            has_waited = true;
            pp_status outcome = flush_peer(peer);
            status = status == PP_OK ? outcome : status;
        }
        if (port->job->is_multithreaded && port->mutex.handovers != handovers)
            break;
    }
    return ppi_unlock_with(port, status);
}
