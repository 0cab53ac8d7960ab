/* Expands Slurm's node lists and counts. A heterogeneous job has one set of variables for each of
 * its components, with the suffix _HET_GROUP_0, _HET_GROUP_1 and so on. Its variables without a
 * suffix describe only the first component. */
#include "tools/pprun/job/slurm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "bootstrap/launchers/nodelist.h"
#include "tools/pprun/util/system.h"

/* MAX_COMPONENTS is far above Slurm's own limit of 128. */
enum { NO_COMPONENT = -1, MAX_COMPONENTS = 1 << 16 };

struct variable {
    char name[64];
    const char *value; /* NULL if the variable is not set. */
};

static struct variable variable_of(const char *name, int component)
{
    struct variable variable;
    if (component == NO_COMPONENT)
        snprintf(variable.name, sizeof variable.name, "%s", name);
    else
        snprintf(variable.name, sizeof variable.name, "%s_HET_GROUP_%d", name, component);
    variable.value = nonempty_variable(variable.name);
    return variable;
}

static struct variable nodelist_of(int component)
{
    const struct variable current = variable_of("SLURM_JOB_NODELIST", component);
    const struct variable obsolete = variable_of("SLURM_NODELIST", component);
    return current.value || !obsolete.value ? current : obsolete;
}

/* Expands a variable such as "2(x3),1" to one count for each of `nodes`. Leaves `*counts` NULL if
 * the variable is not set. The caller frees `*counts` even after a failure. */
static bool expand_counts(const char *name, int component, size_t nodes, int **counts)
{
    const struct variable variable = variable_of(name, component);
    size_t length = nodes;
    if (variable.value &&
        ppi_task_counts_expand(variable.value, variable.name, counts, &length) != PP_OK)
        return false;
    return length == nodes || fail("%s is for %zu hosts, but %s names %zu; give the hosts with -H",
                                   variable.name, length, nodelist_of(component).name, nodes);
}

static bool add_component(struct hosts *hosts, int component, uint32_t cpus_per_rank)
{
    const struct variable nodelist = nodelist_of(component);
    if (!nodelist.value)
        return fail("the Slurm job is heterogeneous, but %s is not set; give the hosts with -H",
                    nodelist.name);
    struct ppi_nodelist nodes;
    if (ppi_nodelist_expand(nodelist.value, nodelist.name, &nodes) != PP_OK)
        return false;
    int *tasks = NULL, *cpus = NULL;
    bool ok = expand_counts("SLURM_TASKS_PER_NODE", component, nodes.count, &tasks);
    /* With one CPU a rank the tasks alone count, because --overcommit allows more than CPUs. */
    if (ok && (!tasks || cpus_per_rank > 1))
        ok = expand_counts("SLURM_JOB_CPUS_PER_NODE", component, nodes.count, &cpus);
    const bool has_counts = tasks || cpus;
    for (size_t i = 0; ok && i < nodes.count; i++) {
        const uint32_t slots =
            (uint32_t)ppi_min(tasks ? (uint32_t)tasks[i] : UINT32_MAX,
                              cpus ? (uint32_t)cpus[i] / cpus_per_rank : UINT32_MAX);
        if (slots > 0 && !hosts_add(hosts, nodes.names[i], 0, has_counts ? slots : 0))
            ok = fail("%s: %s", nodelist.name, pp_last_error());
    }
    free(tasks);
    free(cpus);
    ppi_nodelist_free(&nodes);
    return ok;
}

/* A job that was submitted from a heterogeneous job inherits the variables of that job's
 * components. None of those components then has this job's id. */
static bool components_are_inherited(void)
{
    const char *job = nonempty_variable("SLURM_JOB_ID");
    int component = 0;
    for (const char *id; job && (id = variable_of("SLURM_JOB_ID", component).value); component++)
        if (strcmp(id, job) == 0)
            return false;
    return component > 0;
}

static bool is_heterogeneous(void)
{
    return nonempty_variable("SLURM_HET_SIZE") && nodelist_of(0).value &&
           !components_are_inherited();
}

bool is_in_slurm_allocation(void)
{
    return nodelist_of(NO_COMPONENT).value || is_heterogeneous();
}

bool hosts_add_slurm(struct hosts *hosts, uint32_t cpus_per_rank)
{
    if (!is_heterogeneous())
        return add_component(hosts, NO_COMPONENT, cpus_per_rank);
    uint32_t components;
    bool ok = parse_positive("SLURM_HET_SIZE", nonempty_variable("SLURM_HET_SIZE"), MAX_COMPONENTS,
                             &components);
    for (int component = 0; ok && component < (int)components; component++)
        ok = add_component(hosts, component, cpus_per_rank);
    return ok;
}
