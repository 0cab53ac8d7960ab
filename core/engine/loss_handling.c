/* A lane first dooms a peer, so that it takes no new work. It gives the peer up once it has read
 * its last parcels, which the news may have overtaken. Then lane 0 tells the program. */
#include "core/engine/loss_handling.h"

#include "base/units.h"
#include "core/engine/work_left.h"
#include "core/link/burst.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/route.h"
#include "core/state/lost_ranks.h"
#include "core/state/threads/completion.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/work_item.h"

/* How long a lost rank's links get to end by themselves. A lane that has not read all that was here
 * by then goes on for so many more looks. */
#define LAST_WORDS (200 * PPI_MILLISECOND)
enum { MOST_LOOKS = 256 };
/* A collective under way may have all that it needs from the rank, and gets this long to finish. */
#define LAST_COLLECTIVE (600 * PPI_MILLISECOND)
#define RETRY PPI_MILLISECOND

static const char *reason_for(const struct ppi_peer *peer)
{
    return ppi_lost_ranks_reason(peer->lane->job->losses.table, peer->rank);
}

/* Runs no callback, so a visitor may do it. */
static void doom_peers(pp_port *lane)
{
    for (; lane->loss_handling.draining < ppi_gone_count(lane->job);
         lane->loss_handling.draining++) {
        struct ppi_peer *peer =
            ppi_peer_get(lane, ppi_gone_rank(lane->job, lane->loss_handling.draining));
        if (!peer)
            return;
        ppi_peer_set_reason(peer, reason_for(peer));
        if (ppi_peer_is_active(peer))
            peer->state = PPI_PEER_DRAINING;
        if (ppi_frame_link(peer))
            peer->polls_at_drain = ppi_frame_link(peer)->rail->empty_polls;
        ppi_burst_seal(peer);
        if (!ppi_has_any_link(peer))
            ppi_peer_lose_locally(peer, reason_for(peer));
    }
}

static bool may_say_more(const struct ppi_peer *peer, uint64_t now)
{
    const struct ppi_loss_handling *loss_handling = &peer->lane->loss_handling;
    const struct ppi_link *link = ppi_frame_link(peer);
    if (ppi_peer_is_lost(peer) || !ppi_has_any_link(peer))
        return false;
    return now < loss_handling->since + LAST_WORDS ||
           (link && link->rail->empty_polls == peer->polls_at_drain &&
            loss_handling->looks < MOST_LOOKS);
}

/* In batches, so that the ranks of a host that has vanished share one wait. */
static void lose_peers(pp_port *lane, uint64_t now)
{
    struct ppi_loss_handling *loss_handling = &lane->loss_handling;
    if (loss_handling->applied == loss_handling->batch_end &&
        loss_handling->batch_end < loss_handling->draining) {
        loss_handling->batch_end = loss_handling->draining;
        loss_handling->since = now;
        loss_handling->looks = 0;
    }
    loss_handling->looks++;
    for (; loss_handling->applied < loss_handling->batch_end; loss_handling->applied++) {
        struct ppi_peer *peer = lane->peers[ppi_gone_rank(lane->job, loss_handling->applied)];
        if (may_say_more(peer, now))
            return;
        ppi_peer_lose_locally(peer, reason_for(peer));
    }
}

/* Nobody need be making progress on the other lanes. */
static bool have_all_lanes_doomed(const struct ppi_job *job, uint32_t count)
{
    bool all = true;
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        if (lane->loss_handling.draining < count && ppi_try_lock_between_rounds(lane)) {
            doom_peers(lane);
            ppi_unlock(lane);
        }
        all &= lane->loss_handling.draining >= count;
    }
    return all;
}

static bool has_callbacks_left(const struct ppi_peer *peer)
{
    return !ppi_peer_is_disconnected(peer) ||
           ppi_peer_has_work(peer, PPI_TRANSFERS | PPI_ZERO_COPY_SENDS | PPI_CALLS);
}

static bool owes_news(const pp_port *lane)
{
    const struct ppi_losses *losses = &lane->job->losses;
    return lane->index == 0 && losses->handler &&
           losses->told < ppi_lost_ranks_count(losses->table, PPI_FAILED_RANKS) &&
           lane->job->phase != PPI_STARTING;
}

static void tell_program(pp_port *lane)
{
    struct ppi_losses *losses = &lane->job->losses;
    /* In this order, because a rank is gone before it is lost. */
    const uint32_t lost = ppi_lost_ranks_count(losses->table, PPI_FAILED_RANKS);
    const uint32_t gone = ppi_gone_count(lane->job);
    if (!have_all_lanes_doomed(lane->job, gone))
        return;
    while (owes_news(lane) && losses->told < lost) {
        const int rank = ppi_lost_ranks_at(losses->table, PPI_FAILED_RANKS, losses->told);
        if (has_callbacks_left(lane->peers[rank]))
            return;
        /* The handler may free what the others use, so it comes last. */
        ppi_completions_run(lane);
        if (!owes_news(lane))
            return;
        losses->told++;
        const pp_loss_handler handler = losses->handler;
        void *const user = losses->user;
        ppi_peer_fail(lane->peers[rank]);
        ppi_begin_callback(lane);
        handler(lane, rank, user);
        ppi_end_callback(lane);
        lane->events++;
    }
}

bool ppi_is_handling_loss(const pp_port *lane)
{
    return !lane->job->is_cut_off &&
           (lane->loss_handling.applied < ppi_gone_count(lane->job) || owes_news(lane));
}

static void mourn(pp_port *lane, struct ppi_timer *timer)
{
    const struct ppi_losses *losses = &lane->job->losses;
    if (lane->job->is_cut_off || ppi_gone_count(lane->job) == 0)
        return;
    const uint64_t now = ppi_now(lane);
    const uint64_t last_collective = ppi_lost_ranks_first_time(losses->table) + LAST_COLLECTIVE;
    doom_peers(lane);
    lose_peers(lane, now);
    if (owes_news(lane))
        tell_program(lane);

    lane->collectives_have_expired = lane->first_lost && now >= last_collective;
    if (ppi_is_handling_loss(lane))
        ppi_timer_set(&lane->timers, timer, now + RETRY);
    else if (!lane->collectives_have_expired)
        ppi_timer_set(&lane->timers, timer, last_collective);
}

static void take_prompt(pp_port *lane, struct ppi_work_item *item)
{
    (void)item;
    lane->loss_handling.is_scheduled = false;
    mourn(lane, &lane->loss_handling.timer);
}

void ppi_loss_handling_init(pp_port *lane)
{
    lane->loss_handling.item.run = take_prompt;
    ppi_timer_init(&lane->loss_handling.timer, mourn);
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
    if (owes_news(lane))
        ppi_loss_handling_schedule(lane);
    ppi_unlock(lane);
}
