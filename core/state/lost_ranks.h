/* The core's access to the table of lost ranks (base/lost_ranks.h), which it shares with the
 * failure detector. A rank in that table is lost on every lane. */
#pragma once

#include "base/lost_ranks.h"
#include "core/state/job.h"

/* Gives the job its table, unless it has one, and makes each change to the table wake the lanes.
 * `shared` is the failure detector's table, or NULL if there is no failure detector. */
pp_status ppi_losses_open(struct ppi_job *job, int size, struct ppi_lost_ranks *shared);

/* Every lane then gives up on the rank, and the program is told once. Any thread may call this
 * function, and more than once. */
static inline void ppi_mark_rank_lost(struct ppi_job *job, int rank, const char *reason)
{
    ppi_lost_ranks_add(job->losses.table, PPI_FAILED_RANKS, rank, ppi_now(job->lanes[0]), reason);
}

/* For a rank that may have closed its port normally. The program is not told. */
static inline void ppi_mark_rank_departed(struct ppi_job *job, int rank, const char *reason)
{
    ppi_lost_ranks_add(job->losses.table, PPI_GONE_RANKS, rank, ppi_now(job->lanes[0]), reason);
}

/* A gone rank is one that is lost or has departed. */
static inline uint32_t ppi_gone_count(const struct ppi_job *job)
{
    return ppi_lost_ranks_count(job->losses.table, PPI_GONE_RANKS);
}

static inline int ppi_gone_rank(const struct ppi_job *job, uint32_t index)
{
    return ppi_lost_ranks_at(job->losses.table, PPI_GONE_RANKS, index);
}

static inline bool ppi_is_gone(const struct ppi_job *job, int rank)
{
    return ppi_lost_ranks_has(job->losses.table, PPI_GONE_RANKS, rank);
}
