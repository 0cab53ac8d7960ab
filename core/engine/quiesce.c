/* pp_quiesce: each rank comes to rest, and the job counts its parcels until two counts agree. */
#include "core/engine/quiesce.h"

#include "core/collectives/collective.h"
#include "core/engine/loss_handling.h"
#include "core/engine/progress.h"
#include "core/engine/work_left.h"
#include "core/link/outbox.h"
#include "core/parcels/async_error.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"

enum { SENT, HANDLED, TOTALS };

struct termination {
    uint64_t totals[TOTALS];
    uint64_t events;
    struct ppi_traffic_count with_survivors;
    const struct ppi_peer *lost;
};

/* A lane at rest can be stirred only by a parcel, which the counts reveal, or by a callback on
 * another lane. */
static bool is_at_rest(void *context)
{
    pp_port *lane = context;
    if (ppi_is_polled(lane) || ppi_is_handling_loss(lane) ||
        ppi_lane_has_work(lane, PPI_DUE_CALLBACKS, 0))
        return false;
    PPI_EACH (struct ppi_list, node, &lane->all_peers)
        if (ppi_peer_has_work(PPI_OWNER(node, struct ppi_peer, lane_node),
                              PPI_TRANSFERS | PPI_ZERO_COPY_SENDS))
            return false;
    return true;
}

/* After a loss pp_quiesce has failed, however much is still under way. */
static bool is_at_rest_or_off(void *context)
{
    const pp_port *lane = context;
    return (lane->collectives_have_expired && !lane->job->losses.is_leaving) || is_at_rest(context);
}

static void count_with_survivors(const pp_port *lane, struct ppi_traffic_count *count)
{
    PPI_EACH (struct ppi_list, node, &lane->all_peers) {
        const struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
        if (ppi_peer_is_lost(peer))
            continue;
        count->sent += ppi_outbox_spent(&peer->outbox) + peer->termination.sent;
        count->received += ppi_credits_received(&peer->credits) + peer->termination.received;
    }
}

static void count_lane(pp_port *lane, struct termination *termination)
{
    const struct ppi_job *job = lane->job;
    /* Where a sum needs no letter, nothing else would make progress. */
    ppi_progress_round(lane);
    ppi_block_on_all_lanes(lane, (struct ppi_wait_reason){ppi_quiescing_function(job), NULL},
                           is_at_rest_or_off, lane);
    ppi_note_events_seen(lane);
    termination->totals[SENT] += lane->counters[PPI_PARCELS_SENT] + lane->counters[PPI_OWN_SENT];
    termination->totals[HANDLED] +=
        lane->counters[PPI_PARCELS_HANDLED] + lane->counters[PPI_OWN_HANDLED];
    termination->events += lane->all_events;
    if (lane->first_lost)
        termination->lost = lane->first_lost;
    if (job->losses.is_leaving)
        count_with_survivors(lane, &termination->with_survivors);
}

/* The lanes come to rest one after another. If nothing happened between two rounds of that, there
 * was a moment at which all of them were at rest. */
static void count_rank(const struct ppi_job *job, struct termination *termination)
{
    for (struct termination earlier = {.events = UINT64_MAX};; earlier = *termination) {
        *termination = (struct termination){0};
        for (int i = 0; i < job->lane_count; i++) {
            ppi_lock(job->lanes[i]);
            count_lane(job->lanes[i], termination);
            ppi_unlock(job->lanes[i]);
        }
        if ((termination->lost && !job->losses.is_leaving) || job->lane_count == 1 ||
            memcmp(termination, &earlier, sizeof earlier) == 0)
            return;
    }
}

struct ppi_traffic_count ppi_count_when_idle(const struct ppi_job *job)
{
    struct termination termination;
    count_rank(job, &termination);
    return termination.with_survivors;
}

static pp_status count_job(const struct ppi_job *job, struct termination *termination)
{
    count_rank(job, termination);
    pp_port *lane = job->lanes[0];
    ppi_lock(lane);
    lane->all_lanes_thread = ppi_this_thread();
    if (termination->lost)
        ppi_abort_sum(lane, termination->lost->rank);
    pp_status status = termination->lost ? ppi_peer_fail(termination->lost)
                                         : ppi_sum(lane, termination->totals, TOTALS);
    lane->all_lanes_thread = NULL;
    return ppi_unlock_with(lane, status);
}

/* The ranks count at different moments, so one count may balance by chance. Two that agree have a
 * moment between them at which nothing was under way. */
static pp_status count_until_agreed(const struct ppi_job *job)
{
    struct termination termination;
    for (uint64_t earlier = UINT64_MAX;; earlier = termination.totals[HANDLED]) {
        pp_status status = count_job(job, &termination);
        if (status != PP_OK ||
            (termination.totals[SENT] == earlier && termination.totals[HANDLED] == earlier))
            return status;
    }
}

pp_status ppi_quiesce(struct ppi_job *job)
{
    pp_port *lane = job->lanes[0];
    ppi_lock(lane);
    pp_status status =
        ppi_unlock_with(lane, ppi_collective_enter(lane, ppi_quiescing_function(job)));
    if (status != PP_OK)
        return status;
    status = count_until_agreed(job);
    ppi_lock(lane);
    ppi_collective_leave(lane);
    return ppi_unlock_with(lane, status);
}

pp_status pp_quiesce(pp_port *port)
{
    pp_status status = ppi_require_may_block(port, "pp_quiesce");
    if (status == PP_OK)
        status = ppi_quiesce(port->job);
    return status == PP_OK ? ppi_async_error_take(port->job) : status;
}
