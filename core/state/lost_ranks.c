/* Connects a job's lanes to the table of lost ranks. */
#include "core/state/lost_ranks.h"

#include "base/error.h"

static void notify_lanes(void *context)
{
    const struct ppi_job *job = context;
    for (int i = 0; i < job->lane_count; i++)
        job->lanes[i]->upcalls->rank_lost(job->lanes[i]);
}

pp_status ppi_losses_open(struct ppi_job *job, int size, struct ppi_lost_ranks *shared)
{
    if (job->losses.table)
        return PP_OK;
    job->losses.table = shared ? ppi_lost_ranks_retain(shared) : ppi_lost_ranks_create(size);
    if (!job->losses.table)
        return ppi_out_of_memory("the table of peers");
    ppi_lost_ranks_notify(job->losses.table, notify_lanes, job);
    return PP_OK;
}
