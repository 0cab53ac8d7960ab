/* Ends a rank's part in the job: quiescence, goodbyes, and the end of whatever is left. */
#include "base/error.h"
#include "core/calls/pending.h"
#include "core/engine/flush.h"
#include "core/engine/progress.h"
#include "core/engine/quiesce.h"
#include "core/engine/survivors.h"
#include "core/link/outbox.h"
#include "core/parcels/async_error.h"
#include "core/parcels/rendezvous/grant.h"
#include "core/state/postponed.h"
#include "core/state/threads/wait.h"
#include "core/state/work_item.h"

/* A peer's goodbye proves that it has all it needs from us, which a completed send does not. */
static bool has_parted_from(struct ppi_peer *peer)
{
    if (peer->failure != PP_OK)
        return true;
    if (!peer->said_goodbye && ppi_peer_is_flushed(peer)) {
        peer->said_goodbye = true;
        ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_GOODBYE});
        ppi_peer_attend(peer);
    }
    /* If ours cannot leave, the peer learns the same when it finds us gone. */
    return peer->said_goodbye && peer->got_goodbye &&
           (ppi_outbox_is_empty(&peer->outbox) || !peer->outbox.link);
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

static bool has_nothing_left(const pp_port *lane)
{
    return lane->operations == 0 && ppi_list_is_empty(&lane->completions) &&
           ppi_list_is_empty(&lane->attention) && !ppi_has_errands(lane) &&
           !ppi_has_postponed(lane) && ppi_list_is_empty(&lane->memory.revocations);
}

/* No other thread is left, so from here on the lanes need no locks. */
static void shut_lanes(struct ppi_job *job)
{
    for (int i = 0; i < job->lane_count; i++) {
        job->lanes[i]->reachable = job->lanes[i]->reachable_alone = 0;
        job->lanes[i]->action_count = 0;
        job->lanes[i]->is_shared = false;
    }
}

void ppi_job_cut_off(struct ppi_job *job)
{
    struct ppi_error sentence;
    ppi_save_error(&sentence);

    shut_lanes(job);
    job->is_cut_off = true;
    for (int i = 0; i < job->lane_count; i++) {
        pp_port *lane = job->lanes[i];
        PPI_EACH (struct ppi_list, node, &lane->all_peers) {
            struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
            ppi_peer_lose(peer, ppi_fail(PP_ERR_CANCELED, "this rank has closed its port"));
            ppi_peer_attend(peer);
        }
    }
    /* No sleeping: with its links closed, a rail reports every operation when polled. A lane may
     * leave errands for one that is done already. */
    for (bool has_worked = true; has_worked;) {
        has_worked = false;
        for (int i = 0; i < job->lane_count; i++)
            for (; !has_nothing_left(job->lanes[i]); has_worked = true) {
                ppi_pass(job->lanes[i]);
                ppi_grants_await_neighbours(job->lanes[i]);
            }
    }
    for (int i = 0; i < job->lane_count; i++)
        PPI_EACH (struct ppi_list, node, &job->lanes[i]->all_peers)
            ppi_peer_free(PPI_OWNER(node, struct ppi_peer, lane_node));
    ppi_restore_error(&sentence);
}

static bool quiesce_among_survivors(struct ppi_job *job)
{
    struct ppi_error sentence;
    ppi_save_error(&sentence);
    const bool is_over = ppi_survivors_quiesce(job);
    ppi_restore_error(&sentence);
    return is_over;
}

pp_status ppi_job_close(struct ppi_job *job)
{
    pp_status status = PP_OK;
    if (job->phase == PPI_RUNNING) {
        job->is_in_close = true;
        status = ppi_quiesce(job);
        /* Ranks that disagree on the collective have all been told so, and will not come. */
        const bool says_goodbye =
            status == PP_OK || status == PP_ERR_STATE || quiesce_among_survivors(job);
        job->phase = PPI_CLOSING;
        shut_lanes(job);
        for (int i = 0; i < job->lane_count; i++)
            ppi_calls_cancel_all(job->lanes[i]);
        if (says_goodbye)
            ppi_block_driving_all(job->lanes[0], (struct ppi_cause){"pp_close", NULL},
                                  has_parted_from_all, job);
        /* A loss has other ways to reach the program, and these failures have none. */
        const pp_status failure =
            status == PP_OK || status == PP_ERR_PEER_LOST ? ppi_async_error_take(job) : PP_OK;
        status = failure == PP_OK ? status : failure;
        ppi_job_cut_off(job);
    }
    return status;
}
