/* Works out a Slurm step's ranks and its root, for steps that have no process manager. */
#include "bootstrap/launchers/slurm.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "bootstrap/launchers/environment.h"
#include "bootstrap/launchers/nodelist.h"

/* Slurm numbers its batch, external and interactive steps from here up. Their one process sees the
 * task count of the whole allocation. */
#define SLURM_SPECIAL_STEPS UINT64_C(0xfffffff0)

/* The name of the variable that best lists the step's hosts. It may be unset. */
static const char *list_name(void)
{
    static const char *const names[] = {"SLURM_STEP_NODELIST", "SLURM_JOB_NODELIST",
                                        "SLURM_NODELIST"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (ppi_variable(names[i]))
            return names[i];
    return names[0];
}

bool ppi_slurm_is_present(void)
{
    uint64_t step;
    return ppi_variable("SLURM_PROCID") && ppi_variable(list_name()) &&
           (ppi_variable_count("SLURM_STEP_ID", &step) ||
            ppi_variable_count("SLURM_STEPID", &step)) &&
           step < SLURM_SPECIAL_STEPS;
}

/* With --pty, task 0 leads a session. A program that the task runs directly, or from a script,
 * stays in the task's process group. An interactive shell gives each command a group of its own. A
 * step that is started from such a shell inherits SLURM_PTY_PORT, but its task 0 leads no session.
 */
bool ppi_slurm_is_interactive(void)
{
    const pid_t session = getsid(0);
    uint64_t task;
    const bool is_tasks_session =
        !ppi_variable_count("SLURM_TASK_PID", &task) || task == (uint64_t)session;
    return ppi_variable("SLURM_PTY_PORT") &&
           strcmp(ppi_variable_or("SLURM_PROCID", ""), "0") == 0 && is_tasks_session &&
           getpgrp() != session;
}

static pp_status read_size(int *size)
{
    const char *counts = ppi_variable("SLURM_STEP_TASKS_PER_NODE");
    if (ppi_variable("SLURM_STEP_NUM_TASKS"))
        return ppi_variable_number("SLURM_STEP_NUM_TASKS", 1, PPI_MAX_RANKS, size);
    if (!counts)
        return ppi_variable_number("SLURM_NTASKS", 1, PPI_MAX_RANKS, size);

    int *tasks;
    size_t hosts;
    pp_status status = ppi_task_counts_expand(counts, "SLURM_STEP_TASKS_PER_NODE", &tasks, &hosts);
    if (status != PP_OK)
        return status;
    uint64_t total = 0;
    for (size_t i = 0; i < hosts; i++)
        total += (uint64_t)tasks[i];
    free(tasks);
    if (total == 0 || total > PPI_MAX_RANKS)
        return ppi_fail(PP_ERR_BOOTSTRAP, "SLURM_STEP_TASKS_PER_NODE must add up to from 1 to %d",
                        PPI_MAX_RANKS);
    *size = (int)total;
    return PP_OK;
}

pp_status ppi_slurm_read(const struct ppi_settings *settings, struct ppi_launcher *launcher)
{
    struct ppi_nodelist hosts;
    pp_status status = read_size(&launcher->size);
    if (status == PP_OK)
        status = ppi_variable_number("SLURM_PROCID", 0, launcher->size - 1, &launcher->rank);
    if (status == PP_OK)
        status = ppi_nodelist_expand(ppi_variable(list_name()), list_name(), &hosts);
    if (status != PP_OK)
        return status;

    /* No variable says where rank 0 is. Its node need not come first in the list: a heterogeneous
     * step sorts its list, and an arbitrary distribution puts ranks anywhere. So the root is
     * whichever task comes first on the list's first node. */
    const char *node = ppi_variable("SLURMD_NODENAME"), *local_rank = ppi_variable("SLURM_LOCALID");
    launcher->is_root = launcher->rank == 0;
    if (!settings->root && hosts.count > 1 && node && local_rank) {
        launcher->is_root = strcmp(node, hosts.names[0]) == 0 && strcmp(local_rank, "0") == 0;
        launcher->root_name = "the first node's first rank";
    }
    launcher->spans_hosts = hosts.count > 1;
    snprintf(launcher->job, sizeof launcher->job, "slurm %.32s.%.32s",
             ppi_variable_or("SLURM_JOB_ID", ""), ppi_variable_or("SLURM_STEP_ID", ""));
    snprintf(launcher->root_host, sizeof launcher->root_host, "%s",
             hosts.count == 1 ? "localhost" : hosts.names[0]);
    launcher->advice = "Every task of the Slurm step is a rank, and must run the program; to run "
                       "alone, use srun -n 1 or set PP_SIZE=1";
    ppi_nodelist_free(&hosts);
    return PP_OK;
}
