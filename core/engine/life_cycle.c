/* Makes and frees a job and its lanes, and connects the layers of the core to each other. */
#include "core/engine/life_cycle.h"

#include "core/calls/pending.h"
#include "core/calls/placed_reply.h"
#include "core/collectives/arrival.h"
#include "core/collectives/group.h"
#include "core/engine/connected_peers.h"
#include "core/engine/interrupt.h"
#include "core/engine/loss_handling.h"
#include "core/engine/peer_life_cycle.h"
#include "core/engine/progress.h"
#include "core/link/burst.h"
#include "core/link/trimming.h"
#include "core/memory/region.h"
#include "core/memory/revoke.h"
#include "core/memory/serve.h"
#include "core/parcels/grant.h"
#include "core/parcels/receive/budget.h"
#include "core/parcels/receive/keep.h"
#include "core/parcels/receive/queue.h"
#include "core/parcels/receive/slab.h"
#include "core/parcels/send/backpressure.h"
#include "core/state/lost_ranks.h"
#include "core/state/threads/postponed.h"
#include "core/state/trace/trace.h"

static const struct ppi_upcalls upcalls = {
    .progress = ppi_progress_round,
    .progress_without_callbacks = ppi_progress_without_callbacks,
    .flush_bursts = ppi_flush_bursts,
    .create_peer = ppi_peer_create,
    .link_closed = ppi_peer_note_link_closed,
    .rank_lost = ppi_loss_handling_schedule,
};

static const struct ppi_action own_actions[PPI_OWN_ACTIONS] = {
    /* A collective must not wait behind a transfer, which may be waiting for the collective. */
    [PPI_COLLECTIVE] = {ppi_collective_on_arrival, .name = "letter", .placer = ppi_collective_place,
                        .places_only_offers = true, .unordered = true, .runs_in_start = true},
    /* A reply is not an event by itself, because it may come after its call has ended. */
    [PPI_REPLY] = {ppi_call_on_reply, .name = "reply", .is_user = true, .is_awaited = true,
                   .for_call = ppi_reply_action_for, .is_wanted = ppi_call_is_pending,
                   .on_failure = ppi_call_miss_reply},
    [PPI_REQUEST] = {ppi_serve, .name = "request", .unordered = true, .is_awaited = true},
};

static pp_port *create_lane(struct ppi_job *job, int index)
{
    pp_port *lane = ppi_alloc_aligned(sizeof *lane);
    if (!lane)
        return NULL;
    *lane = (pp_port){.job = job, .upcalls = &upcalls, .index = index, .burst = 1};
    lane->pool.pads_to_cache_lines = job->settings.lanes > 1;
    lane->pool.large_limit = job->receive_budget;
    lane->pool.heap = &job->heap;
    ppi_biased_lock_init(&lane->lock);
    ppi_queue_init(&lane->queue);
    ppi_slabs_init(&lane->slabs);
    PPI_INIT_LISTS(&lane->scheduled, &lane->stalled, &lane->all_peers, &lane->active,
                   &lane->completions, &lane->buffers);
    ppi_postponed_init(lane);
    ppi_backpressure_init(&lane->backpressure);
    ppi_budget_init(&lane->budget);
    ppi_trimming_init(&lane->trimming);
    ppi_grants_init(&lane->grants);
    ppi_collectives_init(&lane->collectives);
    ppi_timers_init(&lane->timers);
    ppi_lane_memory_init(lane);
    ppi_loss_handling_init(lane);
    return lane;
}

static pp_status init_job(struct ppi_job *job, const char *settings)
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
    return ppi_actions_init(&job->actions, own_actions);
}

pp_status ppi_job_create(const char *settings, struct ppi_job **created)
{
    struct ppi_job *job = calloc(1, sizeof *job);
    if (!job)
        return ppi_out_of_memory("a port");
    job->rank = job->size = job->numa_node = -1;
    pthread_mutex_init(&job->regions.lock, NULL);
    pthread_mutex_init(&job->service_lock, NULL);
    ppi_heap_init(&job->heap);
    ppi_connections_init(&job->connections, ppi_connected_peers_review);

    pp_status status = init_job(job, settings);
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

    ppi_collectives_free(lane);
    ppi_queue_free(lane);
    ppi_slabs_free(&lane->slabs);
    ppi_kept_free(lane);
    ppi_calls_free(&lane->calls);
    ppi_pool_empty(&lane->pool);
    ppi_biased_lock_destroy(&lane->lock);
    ppi_table_free(&lane->connected);
    free(lane->runs);
    free(lane->peers);
    free(lane);
}

void ppi_job_close_rails(struct ppi_job *job)
{
    if (job->has_closed_rails)
        return;
    job->has_closed_rails = true;
    ppi_trace_free(job);
    ppi_regions_free(job);
    for (int lane = 0; lane < job->lane_count; lane++)
        for (int i = 0; i < job->rail_count; i++)
            job->lanes[lane]->rails[i]->ops->destroy(job->lanes[lane]->rails[i]);
}

void ppi_job_free(struct ppi_job *job)
{
    ppi_interrupt_unlist(job);
    ppi_job_close_rails(job);
    for (int i = 0; i < job->lane_count; i++)
        free_lane(job->lanes[i]);
    ppi_heap_free(&job->heap);
    ppi_connections_free(&job->connections);
    ppi_lost_ranks_release(job->losses.table);
    ppi_actions_free(&job->actions);
    ppi_settings_free(&job->settings);
    pthread_mutex_destroy(&job->service_lock);
    free(job->rail_names);
    free(job);
}
