/* Calls each module that keeps a record in a peer, in the order in which they depend on each other.
 */
#include "core/engine/peer_life_cycle.h"

#include "base/units.h"
#include "core/calls/pending.h"
#include "core/collectives/failure.h"
#include "core/collectives/flows.h"
#include "core/collectives/unexpected.h"
#include "core/engine/work_left.h"
#include "core/link/connection.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/address_table.h"
#include "core/link/routes/monitor.h"
#include "core/link/routes/route.h"
#include "core/link/trimming.h"
#include "core/link/zero_copy.h"
#include "core/memory/access.h"
#include "core/memory/attachment.h"
#include "core/memory/importer.h"
#include "core/memory/signals.h"
#include "core/parcels/receive/budget.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/receive/pull.h"
#include "core/parcels/receive/unordered.h"
#include "core/parcels/send/backpressure.h"
#include "core/parcels/send/offer.h"
#include "core/parcels/send/send.h"
#include "core/state/threads/postponed.h"

/* How long a lost peer's links get to close by themselves. A lane that has not read all pending
 * input by then continues for up to MAX_DRAIN_CHECKS checks. */
#define DRAIN_TIMEOUT (200 * PPI_MILLISECOND)
enum { MAX_DRAIN_CHECKS = 256 };

static void enter_as_rank(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    assert(!lane->peers[peer->rank]);
    lane->peers[peer->rank] = peer;
    peer->counters = lane->counters;
    peer->their_lane = (uint8_t)lane->index;
    peer->is_early = lane->job->phase == PPI_STARTING;
    peer->action_numbers = ppi_actions_numbers(&lane->job->actions, peer->rank);
}

static bool join(struct ppi_peer *peer, struct ppi_connection *connection, int their_lane)
{
    pp_port *lane = peer->lane;
    const int lane_count = connection->remote.lane_count, sending_lane = lane->index % lane_count;
    if (their_lane == sending_lane)
        their_lane = PPI_SENDING_LANE;
    if (their_lane != PPI_SENDING_LANE &&
        (their_lane >= lane_count || their_lane % lane->job->lane_count != lane->index))
        return false;
    struct ppi_connection_lane *part = &connection->lanes[lane->index];
    peer->entry.key = ppi_peer_key(peer->rank, their_lane);
    if (!ppi_connection_join(part) || !ppi_table_add(&lane->connected, &peer->entry))
        return false;
    ppi_list_append(&part->peers, &peer->connection_node);
    peer->connection = connection;
    peer->counters = lane->connected_counters;
    peer->their_lane = (uint8_t)(their_lane == PPI_SENDING_LANE ? sending_lane : their_lane);
    peer->is_early = !connection->is_announced;
    peer->action_numbers = connection->remote.action_numbers;
    return true;
}

static bool enter_as_connected(struct ppi_peer *peer, int their_lane)
{
    struct ppi_connection *connection = ppi_connection_find(peer->lane->job, peer->rank);
    if (!connection)
        return false;
    const bool has_joined = join(peer, connection, their_lane);
    ppi_connection_release(connection);
    return has_joined;
}

struct ppi_peer *ppi_peer_create(pp_port *lane, int rank, int their_lane)
{
    const struct ppi_job *job = lane->job;
    struct ppi_peer *peer = ppi_alloc_aligned(sizeof *peer);
    if (!peer)
        return NULL;
    *peer = (struct ppi_peer){.lane = lane, .rank = rank, .wake_at = PPI_NEVER};
    if (rank < job->size) {
        enter_as_rank(peer);
    } else if (!enter_as_connected(peer, their_lane)) {
        free(peer);
        return NULL;
    }
    PPI_INIT_LISTS(&peer->work_node, &peer->active_node, &peer->postponed_node,
                   &peer->zero_copy_sends, &peer->writes);
    ppi_outbox_init(&peer->outbox);
    ppi_credits_init(&peer->credits, peer->connection ? lane->index : job->rank,
                     job->credit_window);
    ppi_inbox_init(&peer->inbox);
    ppi_budget_use_init(&peer->budget_use);
    ppi_offers_init(&peer->offers);
    ppi_pulls_init(&peer->pulls);
    ppi_peer_calls_init(&peer->calls);
    ppi_accesses_init(peer);
    ppi_list_append(&lane->all_peers, &peer->lane_node);
    ppi_routes_init(peer);
    ppi_burst_init(peer);
    ppi_monitor_init(peer);
    ppi_trimming_init_peer(peer);
    ppi_link_setup_init(peer);
    ppi_peer_schedule(peer);
    return peer;
}

void ppi_peer_admit(struct ppi_peer *peer)
{
    peer->is_early = false;
    ppi_peer_schedule(peer);
}

void ppi_peer_begin_draining(struct ppi_peer *peer, const char *reason)
{
    ppi_peer_set_reason(peer, reason);
    if (peer->state < PPI_PEER_DRAINING)
        peer->state = PPI_PEER_DRAINING;
    if (ppi_frame_link(peer))
        peer->polls_at_drain = ppi_frame_link(peer)->rail->empty_polls;
    ppi_burst_seal(peer);
    if (!ppi_has_any_link(peer))
        ppi_peer_lose_locally(peer, reason);
}

bool ppi_peer_is_still_draining(const struct ppi_peer *peer, uint64_t since, unsigned checks)
{
    const struct ppi_link *link = ppi_frame_link(peer);
    if (ppi_peer_is_lost(peer) || !ppi_has_any_link(peer))
        return false;
    return ppi_now(peer->lane) < since + DRAIN_TIMEOUT ||
           (link && link->rail->empty_polls == peer->polls_at_drain && checks < MAX_DRAIN_CHECKS);
}

bool ppi_peer_has_callbacks_left(const struct ppi_peer *peer)
{
    return !ppi_peer_is_disconnected(peer) ||
           ppi_peer_has_work(peer, PPI_TRANSFERS | PPI_ZERO_COPY_SENDS | PPI_CALLS);
}

void ppi_peer_free(struct ppi_peer *peer)
{
    assert(ppi_peer_is_lost(peer));
    assert(!ppi_peer_has_work(peer, PPI_TRANSFERS | PPI_ZERO_COPY_SENDS | PPI_CALLS));
    ppi_groups_note_departure(peer);
    ppi_unexpected_forget(peer);
    ppi_pulls_free(peer);
    ppi_trimming_forget(peer);
    ppi_attachments_free(peer);
    ppi_importers_free(peer);
    ppi_routes_free(peer);
    ppi_list_remove(&peer->work_node);
    ppi_list_remove(&peer->lane_node);
    ppi_list_remove(&peer->active_node);
    ppi_list_remove(&peer->postponed_node);
    ppi_queue_remove_waiter(peer);
    if (peer->connection) {
        if (peer->lane->recent_run == &peer->run)
            peer->lane->recent_number = 0;
        ppi_list_remove(&peer->connection_node);
        ppi_table_remove(&peer->lane->connected, &peer->entry);
    } else {
        peer->lane->peers[peer->rank] = NULL;
    }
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
    if (ppi_peer_is_disconnected(peer)) {
        ppi_calls_fail_lost(peer);
        ppi_groups_note_departure(peer);
    }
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

    ppi_flows_note_progress(peer);
    if (PPI_UNLIKELY(peer->awaits_room) && ppi_has_room_to_post(peer)) {
        peer->awaits_room = false;
        peer->lane->events++;
    }
    if (PPI_UNLIKELY(peer->awaits_reply_room) && ppi_has_room_to_reply(peer)) {
        peer->awaits_reply_room = false;
        peer->lane->events++;
    }
}
