/* pp_flush, and the waits that it shares with pp_send and the collectives. */
#include "core/flush.h"

#include "core/burst.h"
#include "core/progress.h"
#include "core/wait.h"

/* A provider may accept a frame, and hold it until it is next polled because its socket is full.
 * Only an acknowledgement rules that out, once more is under way than any socket holds. */
enum { SURELY_IN_THE_KERNEL = 16 * PPI_KIB };

struct mark {
    struct ppi_peer *peer;
    const uint32_t *position;
    uint32_t goal;
};

static bool is_reached(void *context)
{
    const struct mark *mark = context;
    return mark->peer->failure != PP_OK || !ppi_is_before(*mark->position, mark->goal);
}

static pp_status await(struct ppi_peer *peer, const uint32_t *position, uint32_t goal)
{
    struct mark mark = {peer, position, goal};
    ppi_block(peer->lane, is_reached, &mark);
    /* A peer that took it all and then left is no failure. */
    return ppi_is_before(*position, goal) ? ppi_peer_fail(peer) : PP_OK;
}

pp_status ppi_await_departure(struct ppi_peer *peer, uint32_t slack)
{
    return await(peer, &peer->outbox.spent, peer->outbox.queued - slack);
}

static bool may_be_held(const struct ppi_outbox *outbox)
{
    return outbox->unacknowledged_bytes > SURELY_IN_THE_KERNEL ||
           !ppi_list_is_empty(&outbox->replay);
}

pp_status ppi_flush_frames(struct ppi_peer *peer)
{
    ppi_burst_seal(peer);
    pp_status status = ppi_await_departure(peer, 0);
    if (status != PP_OK || !may_be_held(&peer->outbox))
        return status;
    uint32_t sequence = peer->outbox.sequence;
    ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_CONFIRM});
    /* It has left; whether the peer lives to take it is not this wait's business. */
    await(peer, &peer->outbox.acknowledged, sequence);
    return PP_OK;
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
    pp_status status = ppi_flush_frames(peer);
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
    ppi_flush_bursts(port);
    /* Handlers run while it waits, and may send to a peer that it has passed already. */
    for (bool has_waited = true; has_waited;) {
        has_waited = false;
        PPI_EACH (struct ppi_list, node, &port->all_peers) {
            struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
            if (ppi_peer_is_flushed(peer) &&
                (peer->failure != PP_OK || !may_be_held(&peer->outbox)))
                continue;
            has_waited = true;
            pp_status outcome = flush_peer(peer);
            status = status == PP_OK ? outcome : status;
        }
    }
    return status;
}
