/* What becomes of ranks that the providers opened so far do not join. Every rank makes each call.
 */
#ifndef PPI_GAP_H
#define PPI_GAP_H

#include "assembly/roll.h"
#include "base/error.h"
#include "core/state/job.h"

struct ppi_gap {
    const struct ppi_job *job;
    const struct ppi_roll *roll;
    const struct ppi_address_table *verbs;      /* NULL until that has had its turn. */
    struct ppi_error lacks[PPI_PROVIDER_COUNT]; /* Why this rank has no such rail. */
    int unreached;                              /* The first rank that this one misses, or -1. */
};

/* Before tcp is opened. Gives `warning` to one rank of the job: one that lacks RDMA itself if there
 * is any, since only that knows why. */
pp_status ppi_gap_allow_fallback(const struct ppi_gap *gap, struct ppi_error *warning);
/* With no provider left. The sentence names two ranks, their lists, and what they lack. */
pp_status ppi_gap_fail(const struct ppi_gap *gap);

#endif
