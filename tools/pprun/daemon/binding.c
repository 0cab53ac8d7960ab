/* Binds ranks to cores or NUMA nodes, through hwloc. */
#include "tools/pprun/daemon/binding.h"

#include <stdlib.h>

#include "tools/pprun/util/system.h"

static bool load_topology(hwloc_topology_t *topology)
{
    /* The plugins find GPUs and PCI devices, and take longer to load than all else in a launch. */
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
    /* Else it visits each CPU to ask what it is, and waits there for its turn on a busy host. */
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

/* Takes each place's CPUs out of `given`, so that a node of memory alone, which shares the CPUs
 * of its neighbour, does not count as another place. */
static void find_places(struct cpu_plan *plan, hwloc_obj_type_t type, hwloc_bitmap_t given)
{
    for (hwloc_obj_t place = NULL;
         (place = hwloc_get_next_obj_by_type(plan->topology, type, place));) {
        if (!hwloc_bitmap_intersects(place->cpuset, given))
            continue;
        hwloc_bitmap_t cpus = new_set();
        hwloc_bitmap_and(cpus, place->cpuset, given);
        hwloc_bitmap_andnot(given, given, cpus);
        plan->places = reallocate(plan->places, plan->count + 1, sizeof(hwloc_bitmap_t));
        plan->places[plan->count++] = cpus;
    }
}

void cpu_plan_make(struct cpu_plan *plan, enum binding binding, uint32_t ranks)
{
    *plan = (struct cpu_plan){.shared = binding == BIND_NUMA, .ranks = ranks};
    if (binding == BIND_NONE)
        return;
    hwloc_bitmap_t given = new_set();
    if (load_topology(&plan->topology) &&
        hwloc_get_cpubind(plan->topology, given, HWLOC_CPUBIND_THREAD) == 0) {
        find_places(plan, plan->shared ? HWLOC_OBJ_NUMANODE : HWLOC_OBJ_CORE, given);
        /* Some virtual machines show CPUs, but no cores. */
        if (plan->count == 0 && !plan->shared)
            find_places(plan, HWLOC_OBJ_PU, given);
    }
    hwloc_bitmap_free(given);
    if (plan->count < (plan->shared ? 1 : ranks))
        cpu_plan_free(plan);
}

void cpu_plan_apply(const struct cpu_plan *plan, uint32_t local_rank)
{
    if (!plan->topology)
        return;
    size_t index = plan->shared ? local_rank * plan->count / plan->ranks : local_rank;
    hwloc_set_cpubind(plan->topology, plan->places[index], HWLOC_CPUBIND_THREAD);
}

void cpu_plan_free(struct cpu_plan *plan)
{
    for (size_t i = 0; i < plan->count; i++)
        hwloc_bitmap_free(plan->places[i]);
    free(plan->places);
    if (plan->topology)
        hwloc_topology_destroy(plan->topology);
    *plan = (struct cpu_plan){0};
}
