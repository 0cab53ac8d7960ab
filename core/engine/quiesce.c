/* pp_quiesce: each rank comes to rest, and the job counts its parcels until two counts agree. */
#include "core/engine/quiesce.h"

#include "core/collectives/collective.h"
#include "core/engine/flush.h"
#include "core/engine/loss_handling.h"
#include "core/engine/progress.h"
#include "core/parcels/async_error.h"
#include "core/parcels/inbox/inbox.h"
#include "core/state/postponed.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"
#include "core/state/work_item.h"

enum { SENT, HANDLED, TOTALS };

struct census {
    uint64_t totals[TOTALS];
    uint64_t events;
    struct ppi_balance with_survivors;
    const struct ppi_peer *lost;
};

/* A lane at rest can be stirred only by a parcel, which the counts reveal, or by a callback on
 * another lane. */
static bool is_at_rest(void *context)
{
    const pp_port *lane = context;
    if (ppi_is_polled(lane) || !ppi_list_is_empty(&lane->completions) || ppi_has_errands(lane) ||
        ppi_has_postponed(lane) || ppi_is_mourning(lane) ||
        !ppi_list_is_empty(&lane->memory.revocations))
        return false;
    PPI_EACH (struct ppi_list, node, &lane->all_peers) {
        const struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
        if (!ppi_peer_is_flushed(peer) || !ppi_inbox_is_empty(peer) || peer->memory.pending > 0 ||
            !ppi_list_is_empty(&peer->outbox.loans))
            return false;
    }
    return true;
}

/* After a loss pp_quiesce has failed, however much is still under way. */
static bool is_at_rest_or_off(void *context)
{
    const pp_port *lane = context;
    return (lane->mailbox.is_hopeless && !lane->job->losses.is_leaving) || is_at_rest(context);
}

static void count_with_survivors(const pp_port *lane, struct ppi_balance *count)
{
    PPI_EACH (struct ppi_list, node, &lane->all_peers) {
        const struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
        if (peer->failure != PP_OK)
            continue;
        count->sent += peer->outbox.spent + peer->census.sent;
        count->received += peer->receipt.received + peer->census.received;
    }
}

static void count_lane(pp_port *lane, struct census *census)
{
    const struct ppi_job *job = lane->job;
    /* Where a sum needs no letter, nothing else would make progress. */
    ppi_pass(lane);
    ppi_block_driving_all(lane, (struct ppi_cause){ppi_quiescer(job), NULL}, is_at_rest_or_off,
                          lane);
    ppi_note_events_seen(lane);
    census->totals[SENT] += lane->counters[PPI_PARCELS_SENT] + lane->counters[PPI_OWN_SENT];
    census->totals[HANDLED] +=
        lane->counters[PPI_PARCELS_HANDLED] + lane->counters[PPI_OWN_HANDLED];
    census->events += lane->all_events;
    if (lane->first_lost)
        census->lost = lane->first_lost;
    if (job->losses.is_leaving)
        count_with_survivors(lane, &census->with_survivors);
}

/* The lanes come to rest one after another. If nothing happened between two rounds of that, there
 * was a moment at which all of them were at rest. */
static void count_rank(const struct ppi_job *job, struct census *census)
{
    for (struct census earlier = {.events = UINT64_MAX};; earlier = *census) {
        *census = (struct census){0};
        for (int i = 0; i < job->lane_count; i++) {
            ppi_lock(job->lanes[i]);
            count_lane(job->lanes[i], census);
            ppi_unlock(job->lanes[i]);
        }
        if ((census->lost && !job->losses.is_leaving) || job->lane_count == 1 ||
            memcmp(census, &earlier, sizeof earlier) == 0)
            return;
    }
}

struct ppi_balance ppi_count_at_rest(const struct ppi_job *job)
{
    struct census census;
    count_rank(job, &census);
    return census.with_survivors;
}

static pp_status count_job(const struct ppi_job *job, struct census *census)
{
    count_rank(job, census);
    pp_port *lane = job->lanes[0];
    ppi_lock(lane);
    lane->driver_of_all = ppi_this_thread();
    if (census->lost)
        ppi_abstain(lane, census->lost->rank);
    pp_status status =
        census->lost ? ppi_peer_fail(census->lost) : ppi_sum(lane, census->totals, TOTALS);
    lane->driver_of_all = NULL;
    return ppi_unlock_with(lane, status);
}

/* The ranks count at different moments, so one count may balance by chance. Two that agree have a
 * moment between them at which nothing was under way. */
static pp_status count_until_agreed(const struct ppi_job *job)
{
    struct census census;
    for (uint64_t earlier = UINT64_MAX;; earlier = census.totals[HANDLED]) {
        pp_status status = count_job(job, &census);
        if (status != PP_OK ||
            (census.totals[SENT] == earlier && census.totals[HANDLED] == earlier))
            return status;
    }
}

pp_status ppi_quiesce(struct ppi_job *job)
{
    pp_port *lane = job->lanes[0];
    ppi_lock(lane);
    pp_status status = ppi_unlock_with(lane, ppi_collective_enter(lane, ppi_quiescer(job)));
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
