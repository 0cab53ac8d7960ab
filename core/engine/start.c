/* Starts a job whose ranks have exchanged addresses: passes the registration barrier, and then
 * opens the lanes for the program's parcels. */
#include "core/calls/pending.h"
#include "core/calls/placed_reply.h"
#include "core/collectives/group.h"
#include "core/engine/counters.h"
#include "core/engine/life_cycle.h"
#include "core/engine/loss_handling.h"
#include "core/engine/peer_life_cycle.h"
#include "core/engine/registration_barrier.h"
#include "core/link/routes/address_table.h"
#include "core/link/routes/link_setup.h"
#include "core/parcels/receive/deliver.h"
#include "core/state/lost_ranks.h"

/* Unless `credit_window` is set, the peers share TOTAL_WINDOW bytes, within these bounds for
 * each. */
enum { TOTAL_WINDOW = 8 * PPI_MIB, MIN_WINDOW = 64 * PPI_KIB, MAX_WINDOW = PPI_MIB };

static uint32_t choose_window(const struct ppi_job *job)
{
    uint64_t bytes = job->settings.credit_window;
    if (bytes == PPI_UNSET)
        bytes = ppi_min(MAX_WINDOW, ppi_max(MIN_WINDOW, TOTAL_WINDOW / (uint64_t)job->size));
    return (uint32_t)(bytes / PPI_FRAME_SIZE);
}

static void trace_handlers(struct ppi_actions *actions)
{
    for (pp_action id = 0; id < actions->count; id++) {
        struct ppi_action *action = actions->by_id[id];
        action->traced_handler = action->handler;
        if (action->handler && id != PPI_REQUEST)
            action->handler = id == PPI_REPLY ? ppi_call_on_traced_reply : ppi_deliver_traced;
    }
}

static void open_for_parcels(pp_port *lane)
{
    const struct ppi_job *job = lane->job;
    ppi_biased_lock_reset(&lane->lock);
    lane->reachable = (unsigned)job->size;
    lane->is_shared = job->is_multithreaded || job->lane_count > 1;
    lane->reachable_unshared = lane->is_shared ? 0 : lane->reachable;
    if (ppi_gone_count(job) > 0)
        ppi_loss_handling_schedule(lane);
    lane->action_count = lane->trace ? 0 : job->actions.count;
    PPI_EACH_PEER (peer, lane) {
        peer->action_numbers = ppi_actions_numbers(&job->actions, peer->rank);
        ppi_peer_admit(peer);
    }
}

/* A failure loses the peer, which is reported like any other loss. */
static void connect_from_behind_nat(struct ppi_job *job)
{
    struct ppi_peer *peer;
    for (int rank = 0; rank < job->size; rank++)
        for (int i = 0; i < job->lane_count && ppi_must_connect_first(job, rank); i++)
            ppi_peer_connect(job->lanes[i], rank, &peer);
}

pp_status ppi_job_start(struct ppi_job *job, int rank, int size)
{
    job->phase = PPI_FAILED;
    job->rank = job->log.rank = rank;
    job->size = size;
    job->credit_window = choose_window(job);
    job->start_deadline = ppi_now(job->lanes[0]) + job->settings.bootstrap_timeout;
    if (ppi_losses_open(job, size, NULL) != PP_OK)
        return PP_ERR_MEMORY;
    for (int i = 0; i < job->address_table_count; i++)
        if (ppi_counters_name_rails(job, &job->address_tables[i]) != PP_OK)
            return PP_ERR_MEMORY;
    for (int i = 0; i < job->lane_count; i++) {
        job->lanes[i]->peers = calloc((size_t)size, sizeof(struct ppi_peer *));
        job->lanes[i]->runs = ppi_alloc_aligned((size_t)size * sizeof(struct ppi_run));
        if (!job->lanes[i]->peers || !job->lanes[i]->runs || !ppi_world_open(job->lanes[i]))
            return ppi_out_of_memory("the table of peers");
    }

    if (job->lanes[0]->trace)
        trace_handlers(&job->actions);
    ppi_reply_actions_init(&job->actions);
    job->phase = PPI_STARTING;
    connect_from_behind_nat(job);
    pp_status status = ppi_registration_barrier(job);
    if (status != PP_OK) {
        status = ppi_fail(status == PP_ERR_PEER_LOST ? PP_ERR_BOOTSTRAP : status,
                          "the registration barrier failed: %s", pp_last_error());
        ppi_job_cut_off(job);
        return status;
    }
    for (int i = 0; i < job->lane_count; i++)
        open_for_parcels(job->lanes[i]);
    job->phase = PPI_RUNNING;
    return PP_OK;
}
