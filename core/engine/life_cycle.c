/* Makes and frees the job and its lanes, and knows which calls each phase allows. */
#include "core/state/job.h"

#include <stdlib.h>

#include "base/error.h"
#include "core/calls/pending.h"
#include "core/collectives/message.h"
#include "core/engine/loss_handling.h"
#include "core/memory/region.h"
#include "core/memory/revoke.h"
#include "core/parcels/backpressure.h"
#include "core/parcels/inbox/keep.h"
#include "core/parcels/rendezvous/budget.h"
#include "core/state/lost_ranks.h"
#include "core/state/postponed.h"
#include "core/state/trace/trace.h"

_Thread_local pp_port *ppi_running_lane;

static pp_port *create_lane(struct ppi_job *job, int index)
{
    pp_port *lane = ppi_allocate_apart(sizeof *lane);
    if (!lane)
        return NULL;
    *lane = (pp_port){.job = job, .index = index, .burst = 1};
    lane->pool.keeps_apart = job->settings.lanes > 1;
    lane->pool.large_limit = job->receive_budget;
    ppi_mutex_init(&lane->mutex);
    pthread_mutex_init(&lane->kept.lock, NULL);
    ppi_list_init(&lane->attention);
    ppi_list_init(&lane->stalled);
    ppi_list_init(&lane->all_peers);
    ppi_list_init(&lane->active);
    ppi_postponed_init(lane);
    ppi_list_init(&lane->completions);
    ppi_backpressure_init(&lane->backpressure);
    ppi_budget_init(&lane->budget);
    ppi_list_init(&lane->granted);
    ppi_list_init(&lane->mailbox.letters);
    ppi_timers_init(&lane->timers);
    ppi_list_init(&lane->memory.copying);
    ppi_revocations_init(lane);
    ppi_mourning_init(lane);
    return lane;
}

static pp_status fill(struct ppi_job *job, const char *settings)
{
    pp_status status = ppi_settings_load(&job->settings, settings);
    if (status != PP_OK)
        return status;
    job->log = (struct ppi_log){.level = job->settings.log, .rank = -1};
    job->is_multithreaded = job->settings.threads_are_multi || job->settings.progress_threads > 0;
    job->receive_budget = job->settings.receive_budget / job->settings.lanes;
    for (; job->lane_count < (int)job->settings.lanes; job->lane_count++) {
        job->lanes[job->lane_count] = create_lane(job, job->lane_count);
        if (!job->lanes[job->lane_count])
            return ppi_out_of_memory("a lane");
    }
    return ppi_actions_init(&job->actions);
}

pp_status ppi_job_create(const char *settings, struct ppi_job **created)
{
    struct ppi_job *job = calloc(1, sizeof *job);
    if (!job)
        return ppi_out_of_memory("a port");
    job->rank = job->size = job->numa_node = -1;
    pthread_mutex_init(&job->regions.lock, NULL);
    pthread_mutex_init(&job->losses.lock, NULL);
    ppi_heap_init(&job->heap);

    pp_status status = fill(job, settings);
    if (status == PP_OK)
        *created = job;
    else
        ppi_job_free(job);
    return status;
}

void ppi_job_add_rails(struct ppi_job *job, struct ppi_rail *const *rails)
{
    assert(job->rail_count < PPI_MAX_RAILS);
    for (int i = 0; i < job->lane_count; i++)
        job->lanes[i]->rails[job->rail_count] = rails[i];
    job->rail_count++;
}

static void free_lane(pp_port *lane)
{
    if (lane->waiter)
        lane->waiter->ops->destroy(lane->waiter);
    for (int i = 0; i < lane->job->rail_count; i++)
        lane->rails[i]->ops->destroy(lane->rails[i]);
    ppi_mail_discard(lane);
    ppi_kept_free(&lane->kept);
    ppi_calls_free(&lane->calls);
    ppi_pool_empty(&lane->pool);
    ppi_mutex_destroy(&lane->mutex);
    free(lane->runs);
    free(lane->peers);
    free(lane);
}

void ppi_job_free(struct ppi_job *job)
{
    ppi_trace_free(job);
    ppi_regions_free(job);
    for (int i = 0; i < job->lane_count; i++)
        free_lane(job->lanes[i]);
    ppi_heap_free(&job->heap);
    ppi_losses_free(job);
    pthread_mutex_destroy(&job->losses.lock);
    ppi_actions_free(&job->actions);
    ppi_settings_free(&job->settings);
    free(job->rail_names);
    free(job);
}

pp_status ppi_fail_null_port(const char *caller)
{
    return ppi_fail(PP_ERR_ARGUMENT, "%s: the port is NULL; get one from pp_open", caller);
}

pp_status ppi_require_phase(const pp_port *lane, enum ppi_phase phase, const char *caller)
{
    static const char *const reasons[] = {
        [PPI_OPEN] = "the port has not started; call pp_start first",
        [PPI_STARTING] = "the port is in the middle of pp_start",
        [PPI_RUNNING] = "the port has started already; this call comes before pp_start",
        [PPI_CLOSING] = "the port is closing",
        [PPI_FAILED] = "pp_start failed on this port; close it and open another",
    };
    if (!lane)
        return ppi_fail_null_port(caller);
    if (lane->job->phase != phase)
        return ppi_fail(PP_ERR_STATE, "%s: %s", caller, reasons[lane->job->phase]);
    return PP_OK;
}

pp_status ppi_require_no_callback(const char *caller)
{
    if (ppi_running_lane)
        return ppi_fail(PP_ERR_STATE,
                        "%s may block, so a callback cannot call it; call it after "
                        "the callback has returned",
                        caller);
    return PP_OK;
}

pp_status ppi_require_may_block(const pp_port *lane, const char *caller)
{
    pp_status status = ppi_require_phase(lane, PPI_RUNNING, caller);
    return status == PP_OK ? ppi_require_no_callback(caller) : status;
}
