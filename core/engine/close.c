/* The shutdown of a rank: quiescence, the exchange of goodbyes, and cancelling what is left. */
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
            all &= exchange_goodbyes(peer);
    return all;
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
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        PPI_EACH_PEER (peer, lane) {
            ppi_peer_lose(peer, PP_ERR_CANCELED, "this rank has closed its port");
            ppi_peer_schedule(peer);
        }
    }
    /* There is no need to sleep: with its links closed, a rail reports every operation when polled.
     * The outer loop repeats because a lane may post work items to a lane that has already
     * finished. */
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
        PPI_EACH_PEER (peer, job->lanes[i])
            ppi_peer_free(peer);
    ppi_set_error("%s", error.text);
}

pp_status ppi_job_close(struct ppi_job *job)
{
    if (job->phase != PPI_RUNNING)
        return PP_OK;
    job->is_in_close = true;
    const pp_status status = ppi_quiesce(job);
    const struct ppi_error error = *ppi_thread_error();
    /* After a mismatched collective (PP_ERR_STATE) every rank has been told, so none will join a
     * count among survivors. */
    const bool says_goodbye =
        status == PP_OK || status == PP_ERR_STATE || ppi_survivors_quiesce(job);
    job->phase = PPI_CLOSING;
    close_lanes_to_program(job);
    for (int i = 0; i < job->lane_count; i++)
        ppi_calls_cancel_all(job->lanes[i]);
    if (says_goodbye)
        ppi_block_on_all_lanes(job->lanes[0], (struct ppi_wait_reason){"pp_close", NULL},
                               exchange_all_goodbyes, job);
    if (status != PP_OK)
        ppi_set_error("%s", error.text);
    /* A loss has other ways to reach the program, but an asynchronous failure has no other. */
    const pp_status failure =
        status == PP_OK || status == PP_ERR_PEER_LOST ? ppi_async_error_take(job) : PP_OK;
    ppi_job_cut_off(job);
    return failure == PP_OK ? status : failure;
}
