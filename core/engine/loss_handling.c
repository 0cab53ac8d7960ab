/*
 * Applies the job's list of lost ranks to a lane.
 *
 * The lane first marks the peer as draining, so that the peer takes no new work. The loss notice
 * may have overtaken the peer's last parcels, so the lane reads those before it marks the peer as
 * lost. Lane 0 then calls the program's loss handler.
 */
#include "core/engine/loss_handling.h"

#include "base/units.h"
#include "core/engine/peer_life_cycle.h"
#include "core/engine/work_left.h"
#include "core/link/burst.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/route.h"
#include "core/state/lost_ranks.h"
#include "core/state/threads/completion.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/work_item.h"

#define CHECK_INTERVAL PPI_MILLISECOND

static const char *reason_for(const struct ppi_peer *peer)
{
    return ppi_lost_ranks_reason(peer->lane->job->losses.table, peer->rank);
}

/* Runs no callback, so it may be called under ppi_try_lock_between_rounds. */
static void start_draining(pp_port *lane)
{
    ppi_assert_locked(lane);
    for (; lane->loss_handling.draining < ppi_gone_count(lane->job);
         lane->loss_handling.draining++) {
        struct ppi_peer *peer =
            ppi_peer_get(lane, ppi_gone_rank(lane->job, lane->loss_handling.draining));
        if (!peer)
            return;
        ppi_peer_begin_draining(peer, reason_for(peer));
    }
}

/* Peers are lost in batches, so that the ranks of a vanished host share one drain timeout. */
static void lose_peers(pp_port *lane, uint64_t now)
{
    struct ppi_loss_handling *loss_handling = &lane->loss_handling;
    if (loss_handling->applied == loss_handling->batch_end &&
        loss_handling->batch_end < loss_handling->draining) {
        loss_handling->batch_end = loss_handling->draining;
        loss_handling->since = now;
        loss_handling->checks = 0;
    }
    loss_handling->checks++;
    for (; loss_handling->applied < loss_handling->batch_end; loss_handling->applied++) {
        struct ppi_peer *peer = lane->peers[ppi_gone_rank(lane->job, loss_handling->applied)];
        if (ppi_peer_is_still_draining(peer, loss_handling->since, loss_handling->checks))
            return;
        ppi_peer_lose_locally(peer, reason_for(peer));
    }
}

/* No thread need be making progress on the other lanes, so this thread starts their draining. */
static bool are_all_lanes_draining(const struct ppi_job *job, uint32_t count)
{
    bool all = true;
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        if (lane->loss_handling.draining < count && ppi_try_lock_between_rounds(lane)) {
            start_draining(lane);
            ppi_unlock(lane);
        }
        all &= lane->loss_handling.draining >= count;
    }
    return all;
}

static bool is_handler_due(const pp_port *lane)
{
    const struct ppi_losses *losses = &lane->job->losses;
    return lane->index == 0 && losses->handler &&
           losses->reported < ppi_lost_ranks_count(losses->table, PPI_FAILED_RANKS) &&
           lane->job->phase != PPI_STARTING;
}

void ppi_run_loss_handler(pp_port *lane, int peer)
{
    assert(lane->index == 0);
    const pp_loss_handler handler = lane->job->losses.handler;
    void *const user = lane->job->losses.user;
    ppi_begin_callback(lane);
    handler(lane, peer, user);
    ppi_end_callback(lane);
    lane->events++;
}

static void call_loss_handler(pp_port *lane)
{
    assert(lane->index == 0);
    struct ppi_losses *losses = &lane->job->losses;
    /* A rank is gone before it is lost, so reading in this order makes `gone` cover `lost`. */
    const uint32_t lost = ppi_lost_ranks_count(losses->table, PPI_FAILED_RANKS);
    const uint32_t gone = ppi_gone_count(lane->job);
    if (!are_all_lanes_draining(lane->job, gone))
        return;
    while (is_handler_due(lane) && losses->reported < lost) {
        const int rank = ppi_lost_ranks_at(losses->table, PPI_FAILED_RANKS, losses->reported);
        if (ppi_peer_has_callbacks_left(lane->peers[rank]))
            return;
        /* The loss handler may free what completions use, so the completions run first. */
        ppi_completions_run(lane);
        if (!is_handler_due(lane))
            return;
        losses->reported++;
        ppi_peer_fail(lane->peers[rank]);
        ppi_run_loss_handler(lane, rank);
    }
}

bool ppi_is_handling_loss(const pp_port *lane)
{
    return !lane->job->is_cut_off &&
           (lane->loss_handling.applied < ppi_gone_count(lane->job) || is_handler_due(lane));
}

static void handle_losses(pp_port *lane, struct ppi_timer *timer)
{
    const struct ppi_losses *losses = &lane->job->losses;
    if (lane->job->is_cut_off || ppi_gone_count(lane->job) == 0)
        return;
    const uint64_t now = ppi_now(lane);
    const uint64_t grace_end = ppi_lost_ranks_first_time(losses->table) + PPI_COLLECTIVE_GRACE;
    start_draining(lane);
    lose_peers(lane, now);
    if (is_handler_due(lane))
        call_loss_handler(lane);

    lane->collectives_have_expired = lane->first_lost && now >= grace_end;
    if (ppi_is_handling_loss(lane))
        ppi_timer_set(&lane->timers, timer, now + CHECK_INTERVAL);
    else if (!lane->collectives_have_expired)
        ppi_timer_set(&lane->timers, timer, grace_end);
}

static void run_work_item(pp_port *lane, struct ppi_work_item *item)
{
    (void)item;
    lane->loss_handling.is_scheduled = false;
    handle_losses(lane, &lane->loss_handling.timer);
}

void ppi_loss_handling_init(pp_port *lane)
{
    lane->loss_handling.item.run = run_work_item;
    ppi_timer_init(&lane->loss_handling.timer, handle_losses);
}

void ppi_loss_handling_schedule(pp_port *lane)
{
    if (!atomic_exchange(&lane->loss_handling.is_scheduled, true))
        ppi_work_item_post(lane, &lane->loss_handling.item);
}

void pp_on_peer_lost(pp_port *port, pp_loss_handler handler, void *user)
{
    if (!port)
        return;
    struct ppi_job *job = port->job;
    pp_port *lane = job->lanes[0];
    ppi_lock(lane);
    job->losses.handler = handler;
    job->losses.user = user;
    if (is_handler_due(lane))
        ppi_loss_handling_schedule(lane);
    ppi_unlock(lane);
}
