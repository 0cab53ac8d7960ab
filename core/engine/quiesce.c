/* pp_quiesce, by Mattern's four-counter termination detection: each rank waits until it is idle,
 * and the job sums its sent and handled parcels, until two consecutive waves give four equal
 * sums. */
#include "core/engine/quiesce.h"

#include "base/units.h"
#include "core/collectives/blocking.h"
#include "core/engine/loss_handling.h"
#include "core/engine/progress.h"
#include "core/engine/work_left.h"
#include "core/link/outbox.h"
#include "core/parcels/async_error.h"
#include "core/parcels/receive/queue.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"

enum { SENT, HANDLED, TOTALS };
enum { WAVES_WITHOUT_PAUSE = 1000 };

struct wave {
    uint64_t totals[TOTALS];
    uint64_t events;
    struct ppi_traffic_count with_survivors;
    const struct ppi_peer *lost;
};

/* An idle lane can be given work only by a parcel, which the counts reveal, or by a callback on
 * another lane. */
static bool is_idle(void *context)
{
    pp_port *lane = context;
    if (ppi_is_polled(lane) || ppi_is_handling_loss(lane) ||
        ppi_lane_has_work(lane, PPI_DUE_CALLBACKS, 0))
        return false;
    PPI_EACH_PEER (peer, lane)
        if (!peer->connection && ppi_peer_has_work(peer, PPI_TRANSFERS | PPI_ZERO_COPY_SENDS))
            return false;
    return true;
}

/* Only the thread that waits for quiescence calls this, and only it changes what this reads. */
static bool is_interrupted(const struct ppi_job *job)
{
    return ppi_collective_is_interrupted(job->lanes[0]) || ppi_is_interrupted(job->close_interrupt);
}

/* After a loss pp_quiesce has failed, however much work is still under way. */
static bool is_idle_or_failed(void *context)
{
    const pp_port *lane = context;
    return (lane->collectives_have_expired && !lane->job->losses.is_leaving) ||
           is_interrupted(lane->job) || is_idle(context);
}

static void count_with_survivors(const pp_port *lane, struct ppi_traffic_count *count)
{
    PPI_EACH_PEER (peer, lane) {
        if (ppi_peer_is_lost(peer) || peer->connection)
            continue;
        count->sent += ppi_outbox_spent(&peer->outbox) + peer->termination.sent;
        count->received += ppi_credits_received(&peer->credits) + peer->termination.received;
    }
}

static void count_lane(pp_port *lane, struct wave *wave)
{
    const struct ppi_job *job = lane->job;
    ppi_queue_resume_waiters(lane);
    /* In a job of one rank the sum sends no message, so nothing else would make progress. */
    ppi_progress_round(lane);
    ppi_block_on_all_lanes(lane, (struct ppi_wait_reason){ppi_quiescing_function(job), NULL},
                           is_idle_or_failed, lane);
    ppi_note_events_seen(lane);
    wave->totals[SENT] += lane->counters[PPI_PARCELS_SENT] + lane->counters[PPI_OWN_SENT];
    wave->totals[HANDLED] += lane->counters[PPI_PARCELS_HANDLED] + lane->counters[PPI_OWN_HANDLED];
    /* Connected peers may never pause, so on a lane that has some, only the totals must repeat. */
    wave->events += lane->connection_count > 0 ? 0 : lane->all_events;
    if (lane->first_lost)
        wave->lost = lane->first_lost;
    if (job->losses.is_leaving)
        count_with_survivors(lane, &wave->with_survivors);
}

/* The lanes become idle one after another. If nothing changed between two sweeps over the lanes,
 * there was a moment at which all of them were idle. */
static void count_rank(const struct ppi_job *job, struct wave *wave)
{
    for (struct wave earlier = {.events = UINT64_MAX};; earlier = *wave) {
        *wave = (struct wave){0};
        for (int i = 0; i < job->lane_count; i++) {
            ppi_lock(job->lanes[i]);
            count_lane(job->lanes[i], wave);
            ppi_unlock(job->lanes[i]);
        }
        if ((wave->lost && !job->losses.is_leaving) || job->lane_count == 1 ||
            is_interrupted(job) || memcmp(wave, &earlier, sizeof earlier) == 0)
            return;
    }
}

struct ppi_traffic_count ppi_count_when_idle(const struct ppi_job *job)
{
    struct wave wave;
    count_rank(job, &wave);
    return wave.with_survivors;
}

static bool is_never_over(void *context)
{
    (void)context;
    return false;
}

void ppi_pace_waves(pp_port *lane, unsigned *stalled, bool has_changed)
{
    *stalled = has_changed ? 0 : *stalled + 1;
    if (*stalled > WAVES_WITHOUT_PAUSE)
        ppi_wait_for(lane, PPI_MILLISECOND, false, is_never_over, NULL);
}

static pp_status count_job(const struct ppi_job *job, struct wave *wave)
{
    count_rank(job, wave);
    pp_port *lane = job->lanes[0];
    ppi_lock(lane);
    lane->all_lanes_thread = ppi_this_thread();
    if (wave->lost)
        ppi_abort_sum(lane, wave->lost->rank);
    pp_status status = wave->lost ? ppi_peer_fail(wave->lost) : ppi_sum(lane, wave->totals, TOTALS);
    lane->all_lanes_thread = NULL;
    return ppi_unlock_with(lane, status);
}

/* The ranks count at different moments, so one wave may balance by chance. If this wave's sums both
 * equal the previous wave's handled sum, nothing was under way between the waves. */
static pp_status count_until_agreed(const struct ppi_job *job)
{
    struct wave wave;
    unsigned stalled = 0;
    for (uint64_t earlier = UINT64_MAX;; earlier = wave.totals[HANDLED]) {
        pp_status status = count_job(job, &wave);
        if (status != PP_OK || (wave.totals[SENT] == earlier && wave.totals[HANDLED] == earlier))
            return status;
        ppi_lock(job->lanes[0]);
        ppi_pace_waves(job->lanes[0], &stalled, wave.totals[HANDLED] != earlier);
        ppi_unlock(job->lanes[0]);
    }
}

pp_status ppi_quiesce(struct ppi_job *job, struct ppi_interrupt interrupt)
{
    pp_port *lane = job->lanes[0];
    ppi_lock(lane);
    pp_status status =
        ppi_unlock_with(lane, ppi_collective_enter(lane, ppi_quiescing_function(job), interrupt));
    if (status != PP_OK)
        return status;
    job->is_quiescing = true;
    status = count_until_agreed(job);
    job->is_quiescing = job->is_in_close;
    ppi_lock(lane);
    ppi_collective_leave(lane);
    return ppi_unlock_with(lane, status);
}

pp_status pp_quiesce(pp_port *port)
{
    pp_status status = ppi_require_may_block(port, "pp_quiesce");
    if (status == PP_OK)
        status = ppi_quiesce(port->job, ppi_interrupt_watch(&port->interrupts));
    return status == PP_OK ? ppi_async_error_take(port->job) : status;
}
