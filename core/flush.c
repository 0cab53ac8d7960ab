/* pp_flush, and the waits that it shares with pp_send and the collectives. */
#include "core/flush.h"

#include "core/burst.h"
#include "core/errand.h"
#include "core/lock.h"
#include "core/progress.h"
#include "core/wait.h"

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

pp_status ppi_await_departure(struct ppi_peer *peer, uint32_t slack)
{
    struct mark mark = {peer, peer->outbox.queued - slack};
    ppi_block(peer->lane, has_left_or_never_will, &mark);
    return has_left(&mark) ? PP_OK : ppi_peer_fail(peer);
}

void ppi_flush_begin(struct ppi_peer *peer)
{
    ppi_burst_seal(peer);
    ppi_outbox_drain(peer);
}

static bool is_drained(void *peer)
{
    return ppi_outbox_is_drained(peer);
}

pp_status ppi_flush_end(struct ppi_peer *peer)
{
    ppi_block(peer->lane, is_drained, peer);
    /* A peer that took it all and then left is no failure. */
    return has_left(&(struct mark){peer, peer->outbox.drain_to}) ? PP_OK : ppi_peer_fail(peer);
}

bool ppi_peer_is_flushed(const struct ppi_peer *peer)
{
    return ppi_list_is_empty(&peer->offers) &&
           (peer->failure != PP_OK ||
            (!peer->burst.frame && peer->outbox.queued == peer->outbox.spent));
}

static bool has_no_offers(void *peer)
{
    return ppi_list_is_empty(&((struct ppi_peer *)peer)->offers);
}

static pp_status flush_peer(struct ppi_peer *peer)
{
    ppi_flush_begin(peer);
    pp_status status = ppi_flush_end(peer);
    if (has_no_offers(peer))
        return status;
    ppi_block(peer->lane, has_no_offers, peer);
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
    /* Handlers run while it waits, and may send to a peer that it has passed already. */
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
    }
    return ppi_unlock_with(port, status);
}
