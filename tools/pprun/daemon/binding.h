/* Which CPUs each rank of a host runs on. */
#ifndef PPRUN_BINDING_H
#define PPRUN_BINDING_H

#include <hwloc.h>

#include "tools/pprun/job/job.h"

struct cpu_plan {
    hwloc_topology_t topology; /* NULL if ranks are left unbound. */
    hwloc_bitmap_t *places;    /* Cores or NUMA nodes, cut to the CPUs that we were given. */
    size_t count;
    bool shared; /* Ranks spread evenly over the places, rather than taking one each. */
    uint32_t ranks;
};

/* Where hwloc cannot tell what the host has, the ranks are left unbound. */
void cpu_plan_make(struct cpu_plan *plan, enum binding binding, uint32_t ranks);
/* Binds the calling process. */
void cpu_plan_apply(const struct cpu_plan *plan, uint32_t local_rank);
void cpu_plan_free(struct cpu_plan *plan);

#endif
