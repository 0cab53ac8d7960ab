/* A lane first dooms a peer, so that it takes no new work. It gives the peer up once it has read
 * its last parcels, which the news may have overtaken. Then lane 0 tells the program. */
#include "core/engine/loss_handling.h"

#include "base/error.h"
#include "base/units.h"
#include "core/link/burst.h"
#include "core/link/routes/route.h"
#include "core/parcels/inbox/inbox.h"
#include "core/state/completion.h"
#include "core/state/lost_ranks.h"
#include "core/state/threads/lock.h"
#include "core/state/work_item.h"

/* How long a lost rank's links get to end by themselves. A lane that has not read all that was here
 * by then goes on for so many more looks. */
#define LAST_WORDS (200 * PPI_MILLISECOND)
enum { MOST_LOOKS = 256 };
/* A collective under way may have all that it needs from the rank, and gets this long to finish. */
#define LAST_COLLECTIVE (600 * PPI_MILLISECOND)
#define RETRY PPI_MILLISECOND

static void explain(const struct ppi_loss *loss)
{
    ppi_set_error("%s", loss->reason ? loss->reason : "its process has ended");
}

static bool has_link(const struct ppi_peer *peer)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].link)
            return true;
    return false;
}

/* Runs no callback, so a visitor may do it. */
static void doom_peers(pp_port *lane)
{
    const struct ppi_losses *losses = &lane->job->losses;
    for (; lane->mourning.doomed < losses->gone; lane->mourning.doomed++) {
        const struct ppi_loss *loss = &losses->all[lane->mourning.doomed];
        struct ppi_peer *peer = ppi_peer_get(lane, loss->rank);
        if (!peer)
            return;
        explain(loss);
        ppi_peer_set_reason(peer);
        peer->is_doomed = true;
        if (peer->outbox.link)
            peer->polls_at_doom = peer->outbox.link->rail->empty_polls;
        ppi_burst_seal(peer);
        if (!has_link(peer))
            ppi_peer_lose_as_told(peer);
    }
}

static bool may_say_more(const struct ppi_peer *peer, uint64_t now)
{
    const struct ppi_mourning *mourning = &peer->lane->mourning;
    const struct ppi_link *link = peer->outbox.link;
    if (peer->failure != PP_OK || !has_link(peer))
        return false;
    return now < mourning->since + LAST_WORDS ||
           (link && link->rail->empty_polls == peer->polls_at_doom && mourning->looks < MOST_LOOKS);
}

/* In batches, so that the ranks of a host that has vanished share one wait. */
static void lose_peers(pp_port *lane, uint64_t now)
{
    struct ppi_mourning *mourning = &lane->mourning;
    if (mourning->applied == mourning->batch_end && mourning->batch_end < mourning->doomed) {
        mourning->batch_end = mourning->doomed;
        mourning->since = now;
        mourning->looks = 0;
    }
    mourning->looks++;
    for (; mourning->applied < mourning->batch_end; mourning->applied++) {
        const struct ppi_loss *loss = &lane->job->losses.all[mourning->applied];
        if (may_say_more(lane->peers[loss->rank], now))
            return;
        explain(loss);
        ppi_peer_lose_as_told(lane->peers[loss->rank]);
    }
}

/* Nobody need be making progress on the other lanes. */
static bool have_all_lanes_doomed(const struct ppi_job *job, uint32_t count)
{
    bool all = true;
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        if (lane->mourning.doomed < count && ppi_try_visit(lane)) {
            doom_peers(lane);
            ppi_end_visit(lane);
        }
        all &= lane->mourning.doomed >= count;
    }
    return all;
}

static bool has_callbacks_left(const struct ppi_peer *peer)
{
    return !ppi_routes_are_cut(peer) || !ppi_list_is_empty(&peer->offers) ||
           !ppi_list_is_empty(&peer->outbox.loans) || !ppi_list_is_empty(&peer->calls) ||
           peer->cancels_due > 0 || peer->memory.pending > 0 || !ppi_inbox_is_empty(peer);
}

static bool owes_news(const pp_port *lane)
{
    const struct ppi_losses *losses = &lane->job->losses;
    return lane->index == 0 && losses->handler && losses->told < losses->lost &&
           lane->job->phase != PPI_STARTING;
}

static void tell_program(pp_port *lane)
{
    struct ppi_losses *losses = &lane->job->losses;
    /* In this order, because a rank is gone before it is lost. */
    const uint32_t lost = losses->lost, gone = losses->gone;
    if (!have_all_lanes_doomed(lane->job, gone))
        return;
    while (owes_news(lane) && losses->told < lost) {
        const int rank = losses->all[losses->told].lost_rank;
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

bool ppi_is_mourning(const pp_port *lane)
{
    return !lane->job->is_cut_off &&
           (lane->mourning.applied < lane->job->losses.gone || owes_news(lane));
}

static void mourn(pp_port *lane, struct ppi_timer *timer)
{
    const struct ppi_losses *losses = &lane->job->losses;
    if (lane->job->is_cut_off || losses->gone == 0)
        return;
    const uint64_t now = ppi_now(lane), last_collective = losses->all[0].time + LAST_COLLECTIVE;
    struct ppi_error sentence;
    ppi_save_error(&sentence);
    doom_peers(lane);
    lose_peers(lane, now);
    if (owes_news(lane))
        tell_program(lane);
    ppi_restore_error(&sentence);

    lane->mailbox.is_hopeless = lane->first_lost && now >= last_collective;
    if (ppi_is_mourning(lane))
        ppi_timer_set(&lane->timers, timer, now + RETRY);
    else if (!lane->mailbox.is_hopeless)
        ppi_timer_set(&lane->timers, timer, last_collective);
}

static void take_prompt(pp_port *lane, struct ppi_errand *errand)
{
    (void)errand;
    lane->mourning.is_prompted = false;
    mourn(lane, &lane->mourning.timer);
}

void ppi_mourning_init(pp_port *lane)
{
    lane->mourning.errand.run = take_prompt;
    ppi_timer_init(&lane->mourning.timer, mourn);
}

void ppi_mourning_prompt(pp_port *lane)
{
    if (!atomic_exchange(&lane->mourning.is_prompted, true))
        ppi_errand_post(lane, &lane->mourning.errand);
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
        ppi_mourning_prompt(lane);
    ppi_unlock(lane);
}
