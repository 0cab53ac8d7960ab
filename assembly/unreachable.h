/* What becomes of ranks that the providers opened so far do not join. Every rank makes each call.
 */
#ifndef PPI_UNREACHABLE_H
#define PPI_UNREACHABLE_H

#include "assembly/agreement.h"
#include "base/error.h"
#include "core/state/job.h"

struct ppi_unreachable {
    const struct ppi_job *job;
    const struct ppi_agreement *agreement;
    const struct ppi_address_table *verbs;      /* NULL until that has had its turn. */
    struct ppi_error lacks[PPI_PROVIDER_COUNT]; /* Why this rank has no such rail. */
    int unreached;                              /* The first rank that this one misses, or -1. */
};

/* Before tcp is opened. Gives `warning` to one rank of the job: one that lacks RDMA itself if there
 * is any, since only that knows why. */
pp_status ppi_unreachable_allow_fallback(const struct ppi_unreachable *unreachable,
                                         struct ppi_error *warning);
/* With no provider left. The sentence names two ranks, their lists, and what they lack. */
pp_status ppi_unreachable_fail(const struct ppi_unreachable *unreachable);

#endif
