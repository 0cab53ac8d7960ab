/* A peer's life: made on first use, tended, and perhaps lost. */
#include "core/state/peer.h"

#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "core/calls/pending.h"
#include "core/link/burst.h"
#include "core/link/outbox.h"
#include "core/link/routes/link_setup.h"
#include "core/link/routes/monitor.h"
#include "core/link/routes/route.h"
#include "core/link/zero_copy.h"
#include "core/memory/access.h"
#include "core/memory/attachment.h"
#include "core/memory/importer.h"
#include "core/parcels/backpressure.h"
#include "core/parcels/inbox/inbox.h"
#include "core/parcels/inbox/unordered.h"
#include "core/parcels/rendezvous/grant.h"
#include "core/parcels/rendezvous/offer.h"
#include "core/parcels/send.h"
#include "core/state/lost_ranks.h"
#include "core/state/postponed.h"

struct ppi_peer *ppi_peer_get(pp_port *lane, int rank)
{
    if (lane->peers[rank])
        return lane->peers[rank];

    struct ppi_peer *peer = ppi_allocate_apart(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (struct ppi_peer){.lane = lane, .rank = rank, .wake_at = PPI_NEVER};
    peer->receipt.our_rank = (uint32_t)lane->job->rank;
    peer->receipt.window = lane->job->credit_window;
    ppi_outbox_init(peer);
    ppi_list_init(&peer->work_node);
    ppi_list_init(&peer->starved_node);
    ppi_list_init(&peer->active_node);
    ppi_list_init(&peer->postponed_node);
    ppi_inbox_init(peer);
    ppi_list_init(&peer->calls);
    ppi_list_init(&peer->offers);
    ppi_list_init(&peer->writes);
    ppi_accesses_init(peer);
    ppi_list_append(&lane->all_peers, &peer->lane_node);
    lane->peers[rank] = peer;

    ppi_routes_init(peer);
    ppi_burst_init(peer);
    ppi_watch_init(peer);
    ppi_search_init(peer);
    ppi_peer_attend(peer);
    return peer;
}

void ppi_peer_free(struct ppi_peer *peer)
{
    assert(ppi_list_is_empty(&peer->offers) && ppi_inbox_is_empty(peer));
    ppi_attachments_free(peer);
    ppi_guests_free(peer);
    ppi_list_remove(&peer->work_node);
    ppi_list_remove(&peer->lane_node);
    ppi_list_remove(&peer->active_node);
    ppi_timer_cancel(&peer->lane->timers, &peer->watch.timer);
    peer->lane->peers[peer->rank] = NULL;
    free(peer->reason);
    free(peer->routes);
    free(peer->pairs);
    free(peer);
}

void ppi_peer_set_reason(struct ppi_peer *peer)
{
    if (ppi_peer_is_off(peer))
        return;
    free(peer->reason);
    peer->reason = strdup(pp_last_error());
}

static void give_up_on(struct ppi_peer *peer, pp_status failure)
{
    pp_port *lane = peer->lane;
    const struct ppi_job *job = lane->job;
    ppi_peer_set_reason(peer);
    /* Its last parcels are still to be handled. The job has recorded the loss, so the lane comes
     * here again after the program's next pass has read them. */
    if (failure == PP_ERR_PEER_LOST && peer->postponed_inputs > 0 && job->phase == PPI_RUNNING &&
        ppi_is_gone(job, peer->rank)) {
        peer->is_doomed = true;
        return;
    }
    peer->failure = failure;
    peer->outbox.link = NULL;
    ppi_burst_discard(peer);
    if (!lane->first_lost)
        lane->first_lost = peer;
    if (job->phase == PPI_RUNNING)
        ppi_log(&job->log, PP_LOG_INFO, "rank %d is lost: %s", peer->rank, pp_last_error());
    ppi_peer_attend(peer);
}

static bool has_ever_answered(const struct ppi_peer *peer)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].has_been_up)
            return true;
    return false;
}

/* What one lane has lost is lost to all of them. */
static void spread_loss(const struct ppi_peer *peer, pp_status failure)
{
    struct ppi_job *job = peer->lane->job;
    if (job->note_loss && failure != PP_ERR_BOOTSTRAP)
        job->note_loss(job->bootstrap, peer->rank,
                       failure == PP_ERR_MEMORY || failure == PP_ERR_LIMIT);
    if (job->losses.is_leaving && (peer->got_goodbye || !has_ever_answered(peer)))
        ppi_mark_rank_departed(job, peer->rank, pp_last_error());
    else
        ppi_mark_rank_lost(job, peer->rank, pp_last_error());
}

void ppi_peer_lose(struct ppi_peer *peer, pp_status failure)
{
    if (peer->failure != PP_OK)
        return;
    const struct ppi_job *job = peer->lane->job;
    if ((job->phase == PPI_STARTING || job->phase == PPI_RUNNING) && peer->rank != job->rank)
        spread_loss(peer, failure);
    give_up_on(peer, failure);
}

void ppi_peer_lose_as_told(struct ppi_peer *peer)
{
    if (peer->failure == PP_OK)
        give_up_on(peer, PP_ERR_PEER_LOST);
}

void ppi_peer_lose_for_memory(struct ppi_peer *peer)
{
    ppi_peer_lose(peer, ppi_out_of_memory("the traffic with it"));
}

pp_status ppi_peer_fail(const struct ppi_peer *peer)
{
    const pp_status failure = peer->failure == PP_OK ? PP_ERR_PEER_LOST : peer->failure;
    return ppi_fail(failure, "rank %d is lost: %s", peer->rank,
                    peer->reason ? peer->reason : pp_strerror(failure));
}

void ppi_peer_stall(struct ppi_peer *peer, uint64_t time)
{
    peer->needs_tending = true;
    peer->wake_at = ppi_min(peer->wake_at, time);
    if (!ppi_is_listed(&peer->work_node))
        ppi_list_append(&peer->lane->stalled, &peer->work_node);
}

static void run_callbacks(struct ppi_peer *peer)
{
    ppi_unordered_retry(peer);
    ppi_inbox_advance(peer);
    if (ppi_routes_are_cut(peer))
        ppi_calls_fail_lost(peer);
}

void ppi_peer_tend(struct ppi_peer *peer)
{
    if (peer->needs_tending) {
        peer->needs_tending = false;
        peer->wake_at = PPI_NEVER;
        /* Links first: a buffer is given back only once no link can touch it. */
        ppi_routes_tend(peer);
        ppi_writes_tend(peer);
        ppi_offers_tend(peer);
        ppi_accesses_tend(peer);
        if (peer->lane->background.postpones)
            ppi_postpone_tending(peer);
        else
            run_callbacks(peer);
    }
    ppi_outbox_transmit(peer);
    if (PPI_UNLIKELY(!ppi_list_is_empty(&peer->outbox.loans)))
        ppi_loans_tend(peer);
    if (PPI_UNLIKELY(peer->memory.pending > 0 || peer->memory.awaits_room))
        ppi_accesses_start(peer);
    if (peer->burst.frame && !ppi_backpressure_spares(peer))
        ppi_burst_flush(peer);
    ppi_outbox_acknowledge(peer);

    if (PPI_UNLIKELY(peer->awaits_room) && ppi_has_room_to_post(peer)) {
        peer->awaits_room = false;
        peer->lane->events++;
    }
    if (PPI_UNLIKELY(peer->replies.awaits_room) && ppi_has_room_to_reply(peer)) {
        peer->replies.awaits_room = false;
        peer->lane->events++;
    }
}
