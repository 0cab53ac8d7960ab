/* Records losses for the job, has each lane act on them, and then tells the program. */
#include "core/loss.h"

#include <stdlib.h>

#include "core/errand.h"
#include "core/error.h"
#include "core/lock.h"
#include "core/peer.h"
#include "core/units.h"

/* The news can overtake a rank's last parcels, so its links get this long to end by themselves. */
#define LAST_WORDS (200 * PPI_MILLISECOND)
/* A collective under way may have all that it needs from the rank, and gets this long to finish. */
#define LAST_COLLECTIVE (600 * PPI_MILLISECOND)
#define RETRY PPI_MILLISECOND

enum fate { PRESENT, ABSENT, LOST };

/* By place in the order of going, but for the last two. */
struct ppi_loss {
    int rank;
    uint64_t time;
    char *reason;
    int lost_rank;        /* By place in the order of being lost. */
    _Atomic uint8_t fate; /* By rank. */
};

/* ---- The job's record ---- */

pp_status ppi_losses_open(struct ppi_job *job, int rank, int size)
{
    struct ppi_losses *losses = &job->losses;
    if (losses->all)
        return PP_OK;
    losses->all = calloc((size_t)size, sizeof *losses->all);
    losses->rank = rank;
    losses->size = size;
    return losses->all ? PP_OK : ppi_out_of_memory("the table of peers");
}

void ppi_losses_free(struct ppi_job *job)
{
    for (uint32_t i = 0; i < job->losses.gone; i++)
        free(job->losses.all[i].reason);
    free(job->losses.all);
}

static bool record(struct ppi_losses *losses, int rank, enum fate fate, uint64_t now,
                   const char *reason)
{
    const enum fate before = losses->all[rank].fate;
    if (before >= fate)
        return false;
    losses->all[rank].fate = (uint8_t)fate;
    /* The counts last: a lane reads as far as they go, with no lock. */
    if (before == PRESENT) {
        struct ppi_loss *loss = &losses->all[losses->gone];
        loss->rank = rank;
        loss->time = now;
        loss->reason = strdup(reason);
        losses->gone++;
    }
    if (fate == LOST) {
        losses->all[losses->lost].lost_rank = rank;
        losses->lost++;
    }
    return true;
}

static void learn(struct ppi_job *job, int rank, enum fate fate, const char *reason)
{
    struct ppi_losses *losses = &job->losses;
    const uint64_t now = ppi_now(job->lanes[0]);
    bool is_news = false;
    pthread_mutex_lock(&losses->lock);
    if (rank != losses->rank)
        is_news = record(losses, rank, fate, now, reason);
    for (int other = 0; rank == losses->rank && other < losses->size; other++)
        is_news |= other != rank && record(losses, other, fate, now, reason);
    pthread_mutex_unlock(&losses->lock);
    for (int i = 0; is_news && i < job->lane_count; i++)
        ppi_mourning_prompt(job->lanes[i]);
}

void ppi_job_learn_of_loss(struct ppi_job *job, int rank, const char *reason)
{
    learn(job, rank, LOST, reason);
}

void ppi_job_learn_of_absence(struct ppi_job *job, int rank, const char *reason)
{
    learn(job, rank, ABSENT, reason);
}

uint32_t ppi_gone_count(const struct ppi_job *job)
{
    return job->losses.gone;
}

int ppi_gone_rank(const struct ppi_job *job, uint32_t place)
{
    return job->losses.all[place].rank;
}

bool ppi_is_gone(const struct ppi_job *job, int rank)
{
    return job->losses.all[rank].fate != PRESENT;
}

bool ppi_is_only_absent(const struct ppi_job *job, int rank)
{
    return job->losses.all[rank].fate == ABSENT;
}

/* ---- Each lane's part ---- */

static bool has_link(const struct ppi_peer *peer)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].link)
            return true;
    return false;
}

/* Returns whether the lane has lost every rank that is gone. Runs no callback. */
static bool lose_peers(pp_port *lane, uint64_t now)
{
    const struct ppi_losses *losses = &lane->job->losses;
    for (; lane->mourning.applied < losses->gone; lane->mourning.applied++) {
        const struct ppi_loss *loss = &losses->all[lane->mourning.applied];
        struct ppi_peer *peer = ppi_peer_get(lane, loss->rank);
        if (!peer || (peer->failure == PP_OK && has_link(peer) && now < loss->time + LAST_WORDS))
            return false;
        ppi_set_error("%s", loss->reason ? loss->reason : "its process has ended");
        ppi_peer_lose_as_told(peer);
    }
    return true;
}

/* Nobody need be making progress on the other lanes. */
static bool have_all_lanes_lost(pp_port *lane, uint32_t count, uint64_t now)
{
    bool all = true;
    for (int i = 1; i < lane->job->lane_count; i++) {
        pp_port *other = lane->job->lanes[i];
        if (other->mourning.applied < count && ppi_try_visit(other)) {
            lose_peers(other, now);
            ppi_end_visit(other);
        }
        all &= other->mourning.applied >= count;
    }
    return all && lane->mourning.applied >= count;
}

static bool owes_news(const pp_port *lane)
{
    const struct ppi_losses *losses = &lane->job->losses;
    return lane->index == 0 && losses->handler && losses->told < losses->lost &&
           lane->job->phase != PPI_STARTING;
}

static void tell_program(pp_port *lane, uint64_t now)
{
    struct ppi_losses *losses = &lane->job->losses;
    /* In this order, because a rank is gone before it is lost. */
    const uint32_t lost = losses->lost, gone = losses->gone;
    if (!have_all_lanes_lost(lane, gone, now))
        return;
    while (owes_news(lane) && losses->told < lost) {
        const int rank = losses->all[losses->told++].lost_rank;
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
    struct ppi_sentence sentence;
    ppi_save_error(&sentence);
    lose_peers(lane, now);
    if (owes_news(lane))
        tell_program(lane, now);
    ppi_restore_error(&sentence);

    lane->mailbox.is_hopeless = lane->first_lost && now >= last_collective;
    if (ppi_is_mourning(lane))
        ppi_timer_set(lane, timer, now + RETRY);
    else if (!lane->mailbox.is_hopeless)
        ppi_timer_set(lane, timer, last_collective);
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
