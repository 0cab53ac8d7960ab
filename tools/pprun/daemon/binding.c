/* Binds ranks to cores or NUMA nodes, through hwloc. */
#include "tools/pprun/daemon/binding.h"

#include <inttypes.h>
#include <stdlib.h>

#include "tools/pprun/util/system.h"

static bool load_topology(hwloc_topology_t *topology)
{
    /* hwloc's plugins find GPUs and PCI devices, and take longer to load than the rest of a launch.
     */
    bool hide_plugins = !getenv("HWLOC_PLUGINS_PATH");
    if (hide_plugins)
        setenv("HWLOC_PLUGINS_PATH", "", true);
    bool made = hwloc_topology_init(topology) == 0;
    if (hide_plugins)
        unsetenv("HWLOC_PLUGINS_PATH");
    if (!made) {
        *topology = NULL;
        return false;
    }
    hwloc_topology_set_all_types_filter(*topology, HWLOC_TYPE_FILTER_KEEP_NONE);
    hwloc_topology_set_type_filter(*topology, HWLOC_OBJ_CORE, HWLOC_TYPE_FILTER_KEEP_ALL);
    /* The x86 component migrates to each CPU to run cpuid there, which is slow on a busy host. */
    hwloc_topology_set_components(*topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
    return hwloc_topology_load(*topology) == 0;
}

static hwloc_bitmap_t new_set(void)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    if (!set)
        die("allocate memory");
    return set;
}

static void free_places(struct cpu_plan *plan)
{
    while (plan->count > 0)
        hwloc_bitmap_free(plan->places[--plan->count]);
}

/* Replaces the plan's places with the objects of one type. Each CPU goes to one place only, because
 * a NUMA node that has only memory lists the CPUs of its neighbour. */
static void find_places(struct cpu_plan *plan, hwloc_obj_type_t type)
{
    free_places(plan);
    hwloc_bitmap_t unused = new_set();
    if (hwloc_get_cpubind(plan->topology, unused, HWLOC_CPUBIND_THREAD) != 0)
        hwloc_bitmap_zero(unused);
    for (hwloc_obj_t place = NULL;
         (place = hwloc_get_next_obj_by_type(plan->topology, type, place));) {
        if (!hwloc_bitmap_intersects(place->cpuset, unused))
            continue;
        hwloc_bitmap_t cpus = new_set();
        hwloc_bitmap_and(cpus, place->cpuset, unused);
        hwloc_bitmap_andnot(unused, unused, cpus);
        plan->places = reallocate(plan->places, plan->count + 1, sizeof(hwloc_bitmap_t));
        plan->places[plan->count++] = cpus;
    }
    hwloc_bitmap_free(unused);
}

bool cpu_plan_make(struct cpu_plan *plan, const struct job *job, uint32_t ranks)
{
    *plan = (struct cpu_plan){.ranks = ranks};
    if (job->binding == BIND_NONE)
        return true;
    const bool by_core = job->binding == BIND_CORE;
    if (by_core)
        plan->places_per_rank = job->cpus_per_rank ? job->cpus_per_rank : 1;
    const uint64_t needed = by_core ? (uint64_t)ranks * plan->places_per_rank : 1;
    if (load_topology(&plan->topology)) {
        find_places(plan, by_core ? HWLOC_OBJ_CORE : HWLOC_OBJ_NUMANODE);
        /* Some virtual machines show CPUs but no cores. A user's number of CPUs may also count
         * hardware threads, as nproc and most schedulers do. */
        if (by_core && plan->count < (job->cpus_per_rank ? needed : 1))
            find_places(plan, HWLOC_OBJ_PU);
    }
    const size_t found = plan->count;
    if (found >= needed)
        return true;
    cpu_plan_free(plan);
    return !job->cpus_per_rank ||
           fail("%" PRIu32 " rank%s with --cpus-per-rank %" PRIu32 " would need %" PRIu64
                " CPUs, but pprun may use %zu; lower either number, or use more hosts",
                ranks, ranks == 1 ? "" : "s", job->cpus_per_rank, needed, found);
}

void cpu_plan_apply(const struct cpu_plan *plan, uint32_t local_rank)
{
    if (!plan->topology)
        return;
    const size_t first = plan->places_per_rank ? (size_t)local_rank * plan->places_per_rank
                                               : local_rank * plan->count / plan->ranks;
    hwloc_bitmap_t cpus = new_set();
    hwloc_bitmap_copy(cpus, plan->places[first]);
    for (size_t i = 1; i < plan->places_per_rank; i++)
        hwloc_bitmap_or(cpus, cpus, plan->places[first + i]);
    hwloc_set_cpubind(plan->topology, cpus, HWLOC_CPUBIND_THREAD);
    hwloc_bitmap_free(cpus);
}

void cpu_plan_free(struct cpu_plan *plan)
{
    free_places(plan);
    free(plan->places);
    if (plan->topology)
        hwloc_topology_destroy(plan->topology);
    *plan = (struct cpu_plan){0};
}
