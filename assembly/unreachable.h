/* Reports ranks that the providers opened so far cannot connect. Both calls are collective. */
#pragma once

#include "assembly/agreement.h"
#include "core/state/job.h"

struct ppi_unreachable {
    const struct ppi_job *job;
    const struct ppi_agreement *agreement;
    const struct ppi_address_table *rdma; /* The RDMA provider's table, once that was tried. */
    int rank;                             /* The lowest rank that we cannot reach, or -1. */
};

/* Call this before opening the fallback provider in place of RDMA. Fails if a rank that needs the
 * fallback has `tcp_fallback` off. At most one rank of the job gets a `warning` to log. A rank that
 * lacks RDMA itself is preferred, because only that rank knows why. */
pp_status ppi_unreachable_allow_fallback(const struct ppi_unreachable *unreachable,
                                         struct ppi_error *warning);
/* Fails the start when no provider is left. The error message names two ranks that cannot connect,
 * the providers that each allows, and what each lacks. */
pp_status ppi_unreachable_fail(const struct ppi_unreachable *unreachable);
