/* Ends a rank's part in the job: quiescence, goodbyes, and the end of whatever is left. */
#include "base/error.h"
#include "core/calls/pending.h"
#include "core/engine/life_cycle.h"
#include "core/engine/peer_life_cycle.h"
#include "core/engine/progress.h"
#include "core/engine/quiesce.h"
#include "core/engine/survivors.h"
#include "core/engine/work_left.h"
#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/parcels/async_error.h"
#include "core/parcels/grant.h"
#include "core/state/threads/wait.h"

/* A peer's goodbye proves that it has all it needs from us, which a completed send does not. */
static bool has_parted_from(struct ppi_peer *peer)
{
    if (ppi_peer_is_lost(peer))
        return true;
    if (!(peer->goodbyes & PPI_GOODBYE_SENT) && !ppi_peer_has_work(peer, PPI_UNFLUSHED)) {
        peer->goodbyes |= PPI_GOODBYE_SENT;
        ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_GOODBYE});
        ppi_peer_schedule(peer);
    }
    /* If ours cannot leave, the peer learns the same when it finds us gone. */
    return peer->goodbyes == PPI_BOTH_GOODBYES &&
           (ppi_outbox_is_empty(&peer->outbox) || !ppi_frame_link(peer));
}

static bool has_parted_from_all(void *context)
{
    const struct ppi_job *job = context;
    bool all = true;
    for (int i = 0; i < job->lane_count; i++)
        PPI_EACH (struct ppi_list, node, &job->lanes[i]->all_peers)
            all &= has_parted_from(PPI_OWNER(node, struct ppi_peer, lane_node));
    return all;
}

/* No other thread is left, so from here on the lanes need no locks. */
static void shut_lanes(struct ppi_job *job)
{
    for (int i = 0; i < job->lane_count; i++) {
        job->lanes[i]->reachable = job->lanes[i]->reachable_unshared = 0;
        job->lanes[i]->action_count = 0;
        job->lanes[i]->is_shared = false;
    }
}

void ppi_job_cut_off(struct ppi_job *job)
{
    /* The caller's call may be failing, and the callbacks that run here may fail calls of their
     * own. */
    const struct ppi_error error = *ppi_thread_error();

    shut_lanes(job);
    job->is_cut_off = true;
    if (job->phase != PPI_CLOSING)
        job->phase = PPI_FAILED;
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        PPI_EACH (struct ppi_list, node, &lane->all_peers) {
            struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
            ppi_peer_lose(peer, PP_ERR_CANCELED, "this rank has closed its port");
            ppi_peer_schedule(peer);
        }
    }
    /* No sleeping: with its links closed, a rail reports every operation when polled. A lane may
     * leave errands for one that is done already. */
    const unsigned left = PPI_POSTED_OPERATIONS | PPI_SCHEDULED_PEERS | PPI_DUE_CALLBACKS;
    for (bool has_worked = true; has_worked;) {
        has_worked = false;
        for (int i = 0; i < job->lane_count; i++)
            for (; ppi_lane_has_work(job->lanes[i], left, 0); has_worked = true) {
                ppi_progress_round(job->lanes[i]);
                ppi_grants_await_local_writers(job->lanes[i]);
            }
    }
    for (int i = 0; i < job->lane_count; i++)
        PPI_EACH (struct ppi_list, node, &job->lanes[i]->all_peers)
            ppi_peer_free(PPI_OWNER(node, struct ppi_peer, lane_node));
    ppi_set_error("%s", error.text);
}

pp_status ppi_job_close(struct ppi_job *job)
{
    pp_status status = PP_OK;
    if (job->phase == PPI_RUNNING) {
        job->is_in_close = true;
        status = ppi_quiesce(job);
        const struct ppi_error error = *ppi_thread_error();
        /* Ranks that disagree on the collective have all been told so, and will not come. */
        const bool says_goodbye =
            status == PP_OK || status == PP_ERR_STATE || ppi_survivors_quiesce(job);
        job->phase = PPI_CLOSING;
        shut_lanes(job);
        for (int i = 0; i < job->lane_count; i++)
            ppi_calls_cancel_all(job->lanes[i]);
        if (says_goodbye)
            ppi_block_on_all_lanes(job->lanes[0], (struct ppi_wait_reason){"pp_close", NULL},
                                   has_parted_from_all, job);
        if (status != PP_OK)
            ppi_set_error("%s", error.text);
        /* A loss has other ways to reach the program, and these failures have none. */
        const pp_status failure =
            status == PP_OK || status == PP_ERR_PEER_LOST ? ppi_async_error_take(job) : PP_OK;
        status = failure == PP_OK ? status : failure;
        ppi_job_cut_off(job);
    }
    return status;
}
