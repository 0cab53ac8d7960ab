/* Reads hosts from the batch scheduler whose allocation we are in. */
#include "tools/pprun/job/hosts.h"

#include <stdlib.h>

#include "bootstrap/launchers/nodelist.h"
#include "tools/pprun/util/system.h"

/* The first of the two that is set and not empty, or NULL. */
static const char *first_set(const char *name, const char *other)
{
    const char *value = getenv(name);
    if (value && *value)
        return name;
    value = other ? getenv(other) : NULL;
    return value && *value ? other : NULL;
}

static bool add_slurm_nodes(struct hosts *hosts, const struct ppi_nodelist *nodes,
                            const char *nodes_variable)
{
    const char *variable = first_set("SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE");
    int *slots = NULL;
    size_t count = nodes->count;
    if (variable && ppi_task_counts_expand(getenv(variable), variable, &slots, &count) != PP_OK)
        return false;
    bool ok = count == nodes->count ||
              fail("%s is for %zu hosts, but %s names %zu; give the hosts with -H", variable, count,
                   nodes_variable, nodes->count);
    for (size_t i = 0; ok && i < count; i++)
        if (!slots || slots[i] > 0)
            ok = hosts_add(hosts, nodes->names[i], slots ? (uint32_t)slots[i] : 0) ||
                 fail("%s: %s", nodes_variable, pp_last_error());
    free(slots);
    return ok;
}

bool hosts_add_allocation(struct hosts *hosts)
{
    const char *variable = first_set("SLURM_JOB_NODELIST", "SLURM_NODELIST");
    if (variable) {
        struct ppi_nodelist nodes;
        if (ppi_nodelist_expand(getenv(variable), variable, &nodes) != PP_OK)
            return false;
        bool ok = add_slurm_nodes(hosts, &nodes, variable);
        ppi_nodelist_free(&nodes);
        return ok;
    }
    variable = first_set("PBS_NODEFILE", NULL);
    return !variable || hosts_add_file(hosts, getenv(variable)) ||
           fail("%s: %s", variable, pp_last_error());
}
