/* Divides the devices and the lanes among the progress threads, and runs the threads. */
#include "assembly/pollers.h"

#include <stdio.h>

#include "base/error.h"
#include "core/state/threads/wait.h"
#include "system/descriptors.h"
#include "system/devices.h"
#include "system/numa.h"
#include "system/worker.h"

struct poller {
    struct ppi_worker worker;
    const struct ppi_device *device; /* NULL if the poller serves every device. */
    bool watches[PPI_MAX_RAILS];
    struct ppi_progress_assignment assignment;
};

struct ppi_pollers {
    int count;
    struct poller list[];
};

static void run(void *argument)
{
    const struct poller *poller = argument;
    if (poller->device)
        ppi_numa_bind_thread(poller->device->numa_node);
    ppi_run_progress_thread(&poller->assignment);
}

static void wake(void *argument)
{
    const struct poller *poller = argument;
    for (int i = 0; i < poller->assignment.lane_count; i++) {
        struct ppi_waiter *waiter = poller->assignment.lanes[i]->waiter;
        waiter->ops->wake(waiter, PPI_ALL_WAKE_FDS);
    }
}

static const struct ppi_device *device_of(const struct ppi_job *job, int index)
{
    return job->lanes[0]->rails[index]->device;
}

/* Returns how many groups the pollers form. With `poller_per_device` there is a group for each
 * device. Otherwise there is one group, whose device is NULL. */
static int list_groups(const struct ppi_job *job, const struct ppi_device **devices)
{
    int count = 0;
    devices[0] = NULL;
    for (int i = 0; i < job->rail_count && job->settings.poller_per_device; i++)
        if (device_of(job, i))
            devices[count++] = device_of(job, i);
    return count > 0 ? count : 1;
}

/* The pollers of a group divide the lanes. They share a lane only if they outnumber the lanes. */
static void assign_lanes(struct ppi_job *job, struct ppi_progress_assignment *assignment,
                         int member, int members)
{
    const int first = member * job->lane_count / members;
    const int end = (member + 1) * job->lane_count / members;
    assignment->lanes = &job->lanes[first];
    assignment->lane_count = end > first ? end - first : 1;
}

/* Rails that have no device go to the first group, and so do service rails, which open later. */
static void assign_rails(const struct ppi_job *job, struct poller *poller, bool is_first_group)
{
    for (int i = 0; i < job->rail_count; i++)
        poller->watches[i] = device_of(job, i) == poller->device || !poller->device ||
                             (!device_of(job, i) && is_first_group);
    for (int i = job->rail_count; i < PPI_MAX_RAILS; i++)
        poller->watches[i] = is_first_group;
    poller->assignment.watches = poller->watches;
}

pp_status ppi_pollers_start(struct ppi_job *job)
{
    if (job->settings.progress_threads == 0)
        return PP_OK;
    const struct ppi_device *devices[PPI_MAX_RAILS];
    const int groups = list_groups(job, devices);
    const int count = (int)ppi_max(job->settings.progress_threads, (uint64_t)groups);
    struct ppi_pollers *pollers =
        ppi_alloc_aligned(sizeof *pollers + (size_t)count * sizeof *pollers->list);
    if (!pollers)
        return ppi_out_of_memory("the progress threads");
    job->pollers = pollers;

    for (int i = 0; i < count; i++) {
        const int group = i % groups;
        struct poller *poller = &pollers->list[i];
        poller->device = devices[group];
        poller->assignment.must_stop = &poller->worker.must_stop;
        assign_lanes(job, &poller->assignment, i / groups, (count - 1 - group) / groups + 1);
        assign_rails(job, poller, group == 0);
        char name[PPI_DEVICE_NAME_SIZE + 8];
        snprintf(name, sizeof name, "pp-%s", poller->device ? poller->device->name : "progress");
        poller->worker = (struct ppi_worker){.run = run, .wake = wake, .context = poller};
        const int error = ppi_worker_start(&poller->worker, name);
        if (error) {
            ppi_pollers_stop(job);
            return ppi_fail(PP_ERR_LIMIT,
                            "cannot start progress thread %d of %d: %s; lower progress_threads, or "
                            "raise the limit on threads or memory",
                            i + 1, count, ppi_errno_text(error).text);
        }
        pollers->count++;
    }
    return PP_OK;
}

void ppi_pollers_stop(struct ppi_job *job)
{
    struct ppi_pollers *pollers = job->pollers;
    if (!pollers)
        return;
    for (int i = 0; i < pollers->count; i++)
        ppi_worker_ask_to_stop(&pollers->list[i].worker);
    for (int i = 0; i < pollers->count; i++)
        ppi_worker_stop(&pollers->list[i].worker);
    free(pollers);
    job->pollers = NULL;
}
