/* Calls each module that keeps a record in a peer, in the order in which they depend on each other.
 */
#include "core/engine/peer_life_cycle.h"

#include "base/units.h"
#include "core/calls/pending.h"
#include "core/engine/work_left.h"
#include "core/link/routes/address_table.h"
#include "core/link/routes/monitor.h"
#include "core/link/routes/route.h"
#include "core/link/zero_copy.h"
#include "core/memory/access.h"
#include "core/memory/attachment.h"
#include "core/memory/importer.h"
#include "core/memory/signals.h"
#include "core/parcels/receive/budget.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/receive/unordered.h"
#include "core/parcels/send/backpressure.h"
#include "core/parcels/send/offer.h"
#include "core/parcels/send/send.h"
#include "core/state/threads/postponed.h"

struct ppi_peer *ppi_peer_create(pp_port *lane, int rank)
{
    assert(!lane->peers[rank]);
    struct ppi_peer *peer = ppi_alloc_aligned(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (struct ppi_peer){.lane = lane, .rank = rank, .wake_at = PPI_NEVER};
    PPI_INIT_LISTS(&peer->work_node, &peer->active_node, &peer->postponed_node,
                   &peer->zero_copy_sends, &peer->writes);
    ppi_outbox_init(&peer->outbox);
    ppi_credits_init(&peer->credits, lane->job->rank, lane->job->credit_window);
    ppi_inbox_init(&peer->inbox);
    ppi_budget_use_init(&peer->budget_use);
    ppi_offers_init(&peer->offers);
    ppi_peer_calls_init(&peer->calls);
    ppi_accesses_init(peer);
    ppi_list_append(&lane->all_peers, &peer->lane_node);
    lane->peers[rank] = peer;
    ppi_routes_init(peer);
    ppi_burst_init(peer);
    ppi_monitor_init(peer);
    ppi_link_setup_init(peer);
    ppi_peer_schedule(peer);
    return peer;
}

void ppi_peer_free(struct ppi_peer *peer)
{
    assert(ppi_peer_is_lost(peer));
    assert(!ppi_peer_has_work(peer, PPI_TRANSFERS | PPI_ZERO_COPY_SENDS | PPI_CALLS));
    ppi_attachments_free(peer);
    ppi_importers_free(peer);
    ppi_routes_free(peer);
    ppi_list_remove(&peer->work_node);
    ppi_list_remove(&peer->lane_node);
    ppi_list_remove(&peer->active_node);
    peer->lane->peers[peer->rank] = NULL;
    free(peer->reason);
    free(peer);
}

void ppi_peer_note_link_closed(struct ppi_route *route, bool was_up)
{
    ppi_signal_count_close(route);
    if (was_up)
        ppi_grants_cancel(route);
}

static void run_callbacks(struct ppi_peer *peer)
{
    ppi_unordered_retry(peer);
    ppi_inbox_advance(peer);
    if (ppi_peer_is_disconnected(peer))
        ppi_calls_fail_lost(peer);
}

void ppi_peer_progress(struct ppi_peer *peer)
{
    ppi_assert_locked(peer->lane);
    if (peer->needs_progress) {
        peer->needs_progress = false;
        peer->wake_at = PPI_NEVER;
        /* Routes come first, because a buffer is returned only once no link can touch it. */
        ppi_routes_progress(peer);
        ppi_writes_progress(peer);
        ppi_offers_progress(peer);
        ppi_accesses_progress(peer);
        if (ppi_is_postponing(peer->lane))
            ppi_postpone_peer(peer);
        else
            run_callbacks(peer);
    }
    ppi_outbox_transmit(peer);
    if (PPI_UNLIKELY(!ppi_list_is_empty(&peer->zero_copy_sends)))
        ppi_zero_copy_progress(peer);
    if (PPI_UNLIKELY(ppi_accesses_may_start(peer)))
        ppi_accesses_start(peer);
    if (ppi_open_frame(peer) && !ppi_backpressure_delays_flush(peer))
        ppi_burst_flush(peer);
    ppi_outbox_acknowledge(peer);

    if (PPI_UNLIKELY(peer->awaits_room) && ppi_has_room_to_post(peer)) {
        peer->awaits_room = false;
        peer->lane->events++;
    }
    if (PPI_UNLIKELY(peer->awaits_reply_room) && ppi_has_room_to_reply(peer)) {
        peer->awaits_reply_room = false;
        peer->lane->events++;
    }
}
