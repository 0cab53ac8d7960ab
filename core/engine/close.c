/* The shutdown of a rank: with the others after quiescence and goodbyes, or by itself. Either way
 * it ends by cancelling what is left. */
#include "base/error.h"
#include "core/calls/pending.h"
#include "core/collectives/group.h"
#include "core/collectives/unexpected.h"
#include "core/engine/leaving.h"
#include "core/engine/life_cycle.h"
#include "core/engine/peer_life_cycle.h"
#include "core/engine/progress.h"
#include "core/engine/quiesce.h"
#include "core/engine/survivors.h"
#include "core/engine/work_left.h"
#include "core/link/connection.h"
#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/parcels/async_error.h"
#include "core/parcels/grant.h"
#include "core/parcels/receive/queue.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"
#include "core/state/threads/work_item.h"

/* Sends our goodbye once the peer is flushed, and returns whether both goodbyes have passed. The
 * peer's goodbye proves that the peer has all it needs from us, which a send completion does
 * not. */
static bool exchange_goodbyes(struct ppi_peer *peer)
{
    if (ppi_peer_is_lost(peer))
        return true;
    if (!(peer->goodbyes & PPI_GOODBYE_SENT) && !ppi_peer_has_work(peer, PPI_UNFLUSHED)) {
        peer->goodbyes |= PPI_GOODBYE_SENT;
        ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_GOODBYE});
        ppi_peer_schedule(peer);
    }
    /* If our goodbye cannot leave, the peer finishes when it finds this rank gone. */
    return peer->goodbyes == PPI_BOTH_GOODBYES &&
           (ppi_outbox_is_empty(&peer->outbox) || !ppi_frame_link(peer));
}

static bool exchange_all_goodbyes(void *context)
{
    const struct ppi_job *job = context;
    bool all = true;
    for (int i = 0; i < job->lane_count; i++)
        PPI_EACH_PEER (peer, job->lanes[i])
            all &= peer->connection || exchange_goodbyes(peer);
    return all || ppi_is_interrupted(job->close_interrupt);
}

/* No other thread is left, so from here on the lanes need no locks. */
static void close_lanes_to_program(struct ppi_job *job)
{
    for (int i = 0; i < job->lane_count; i++) {
        job->lanes[i]->reachable = job->lanes[i]->reachable_unshared = 0;
        job->lanes[i]->action_count = 0;
        job->lanes[i]->is_shared = false;
    }
}

void ppi_job_cut_off(struct ppi_job *job)
{
    /* The program's call may be failing, and callbacks that run here may overwrite its error. */
    const struct ppi_error error = *ppi_thread_error();

    close_lanes_to_program(job);
    job->is_cut_off = true;
    if (job->phase != PPI_CLOSING)
        job->phase = PPI_FAILED;
    ppi_connections_leave_all(job, 0);
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        PPI_EACH_PEER (peer, lane) {
            ppi_peer_lose(peer, PP_ERR_CANCELED, "this rank has closed its port");
            /* Parcels that were too early for the program are dropped with the rest. */
            ppi_peer_admit(peer);
        }
    }
    /* There is no need to sleep: with its links closed, a rail reports every operation when polled.
     * The lanes take turns, because one may wait for another, or post work items to it. */
    const unsigned left =
        PPI_POSTED_OPERATIONS | PPI_SCHEDULED_PEERS | PPI_DUE_CALLBACKS | PPI_CONNECTIONS;
    for (bool has_worked = true; has_worked;) {
        has_worked = false;
        for (int i = 0; i < job->lane_count; i++)
            if (ppi_lane_has_work(job->lanes[i], left, 0)) {
                has_worked = true;
                ppi_progress_round(job->lanes[i]);
                ppi_grants_await_local_writers(job->lanes[i]);
            }
    }
    for (int i = 0; i < job->lane_count; i++)
        PPI_EACH_PEER (peer, job->lanes[i])
            ppi_peer_free(peer);
    ppi_set_error("%s", error.text);
}

static void stop_program(struct ppi_job *job)
{
    job->phase = PPI_CLOSING;
    close_lanes_to_program(job);
    for (int i = 0; i < job->lane_count; i++) {
        ppi_queue_resume_waiters(job->lanes[i]);
        ppi_calls_cancel_all(job->lanes[i]);
        ppi_groups_cancel_all(job->lanes[i]);
    }
}

/* ---- Leaving ---- */

struct departure {
    struct ppi_job *job;
    uint64_t deadline;
    bool is_delivered;
};

static bool have_connections_ended(void *context)
{
    const struct ppi_job *job = context;
    return ppi_connection_count(job) == 0 || ppi_is_interrupted(job->close_interrupt);
}

static bool is_delivered_or_late(void *context)
{
    struct departure *departure = context;
    const struct ppi_job *job = departure->job;
    departure->is_delivered = ppi_connection_count(job) == 0;
    for (int i = 0; i < job->lane_count; i++)
        PPI_EACH_PEER (peer, job->lanes[i])
            departure->is_delivered &= ppi_deliver_before_leaving(peer);
    return departure->is_delivered || ppi_now(job->lanes[0]) >= departure->deadline ||
           ppi_is_interrupted(job->close_interrupt);
}

static void wake_at_deadline(pp_port *lane, struct ppi_timer *timer)
{
    (void)lane, (void)timer;
}

/* Returns whether everything was delivered. */
static bool leave(struct ppi_job *job, uint64_t timeout)
{
    pp_port *lane = job->lanes[0];
    struct departure departure = {job, timeout == PPI_NEVER ? PPI_NEVER : ppi_now(lane) + timeout,
                                  false};
    struct ppi_timer timer;
    ppi_timer_init(&timer, wake_at_deadline);
    ppi_timer_set(&lane->timers, &timer, departure.deadline);
    ppi_connections_take_undelivered(job);
    ppi_connections_leave_all(job, departure.deadline);
    /* With no time at all, the lanes still send what can leave at once, and see their peers off. */
    is_delivered_or_late(&departure);
    for (int i = 0; i < job->lane_count; i++)
        ppi_progress_round(job->lanes[i]);
    ppi_block_on_all_lanes(lane, (struct ppi_wait_reason){"pp_leave", NULL}, is_delivered_or_late,
                           &departure);
    ppi_timer_cancel(&lane->timers, &timer);
    const bool is_delivered = departure.is_delivered && !ppi_connections_take_undelivered(job);
    for (int i = 0; i < job->lane_count; i++)
        PPI_EACH_PEER (peer, job->lanes[i])
            ppi_tell_of_leaving(peer);
    if (job->note_leaving)
        job->note_leaving(job->bootstrap);
    ppi_job_cut_off(job);
    return is_delivered;
}

pp_status ppi_job_leave(struct ppi_job *job, uint64_t timeout)
{
    if (job->phase != PPI_RUNNING)
        return PP_OK;
    job->is_in_close = true;
    /* Other lanes may have left replies to be sent. */
    for (int i = 0; i < job->lane_count; i++) {
        ppi_lock(job->lanes[i]);
        if (ppi_has_work_items(job->lanes[i]))
            ppi_progress_without_callbacks(job->lanes[i]);
        ppi_unlock(job->lanes[i]);
    }
    stop_program(job);
    if (leave(job, timeout))
        return ppi_async_error_take(job);
    return ppi_is_interrupted(job->close_interrupt)
               ? ppi_fail(PP_ERR_CANCELED, "pp_leave was interrupted")
               : ppi_fail(PP_ERR_TIMEOUT, "pp_leave: not all that was sent was delivered within %s",
                          ppi_time_text(timeout).text);
}

/* ---- Closing ---- */

pp_status ppi_job_close(struct ppi_job *job)
{
    if (job->phase != PPI_RUNNING)
        return PP_OK;
    job->is_in_close = true;
    /* A rank that waits in a collective which this rank never posted would not reach pp_close. */
    for (int i = 0; i < job->lane_count; i++) {
        ppi_lock(job->lanes[i]);
        ppi_unexpected_review_all(job->lanes[i]);
        ppi_unlock(job->lanes[i]);
    }
    const pp_status status = ppi_quiesce(job, job->close_interrupt);
    const struct ppi_error error = *ppi_thread_error();
    /* After a mismatched collective (PP_ERR_STATE) every rank has been told, so none will join a
     * count among survivors. */
    const bool says_goodbye = status == PP_OK || status == PP_ERR_STATE ||
                              (status != PP_ERR_CANCELED && ppi_survivors_quiesce(job));
    stop_program(job);
    pp_port *lane = job->lanes[0];
    const struct ppi_wait_reason reason = {"pp_close", NULL};
    ppi_connections_leave_all(job, ppi_now(lane) + job->settings.peer_timeout);
    if (says_goodbye && !ppi_is_interrupted(job->close_interrupt))
        ppi_block_on_all_lanes(lane, reason, exchange_all_goodbyes, job);
    ppi_block_on_all_lanes(lane, reason, have_connections_ended, job);
    if (ppi_is_interrupted(job->close_interrupt)) {
        leave(job, 0);
        return ppi_fail(PP_ERR_CANCELED, "pp_close was interrupted, so this rank has left the job");
    }
    if (status != PP_OK)
        ppi_set_error("%s", error.text);
    /* A loss has other ways to reach the program, but an asynchronous failure has no other. */
    const pp_status failure =
        status == PP_OK || status == PP_ERR_PEER_LOST ? ppi_async_error_take(job) : PP_OK;
    ppi_job_cut_off(job);
    return failure == PP_OK ? status : failure;
}
