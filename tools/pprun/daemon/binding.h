/* Decides which CPUs each rank of a host is bound to. */
#pragma once

#include <hwloc.h>

#include "tools/pprun/job/job.h"

/* A "place" is, as in OpenMP, a set of CPUs: a hardware thread, a core or a NUMA node. */
struct cpu_plan {
    hwloc_topology_t topology; /* NULL if the ranks are left unbound. */
    hwloc_bitmap_t *places;    /* Each has only CPUs that the daemon may run on. */
    size_t count;
    uint32_t places_per_rank; /* 0 if the ranks share the places, spread evenly over them. */
    uint32_t ranks;
};

/* Leaves the ranks unbound if they do not fit, or if hwloc cannot read the host's topology. With
 * --cpus-per-rank either is a failure, which sets pp_last_error. */
bool cpu_plan_make(struct cpu_plan *plan, const struct job *job, uint32_t ranks);
/* Binds the calling process. */
void cpu_plan_apply(const struct cpu_plan *plan, uint32_t local_rank);
void cpu_plan_free(struct cpu_plan *plan);
