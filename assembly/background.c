/* Runs the background thread, and stops it at pp_close or when the process exits. */
#include "assembly/background.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include "assembly/waiter.h"
#include "base/error.h"
#include "core/engine/background.h"
#include "system/deadline.h"
#include "system/descriptors.h"
#include "system/thread.h"
#include "system/worker.h"

struct ppi_background_thread {
    struct ppi_worker worker;
    struct ppi_job *job;
    int rail_count; /* The job's, when the thread last went to sleep. */
    int alarms[PPI_MAX_LANES];
    struct ppi_background_sleep sleeps[PPI_MAX_LANES];
    struct pollfd fds[]; /* For each lane: its alarm, and then its rails if they are watched. */
};

static int rails_watched(const struct ppi_background_thread *thread, int lane)
{
    return thread->sleeps[lane].watches_rails ? thread->rail_count : 0;
}

static void sleep_until_due(struct ppi_background_thread *thread)
{
    const struct ppi_job *job = thread->job;
    struct pollfd *fd = thread->fds;
    uint64_t deadline = PPI_NEVER;
    thread->rail_count = job->rail_count;
    for (int i = 0; i < job->lane_count; i++) {
        *fd++ = (struct pollfd){.fd = thread->alarms[i], .events = POLLIN};
        for (int k = 0; k < rails_watched(thread, i); k++)
            *fd++ = (struct pollfd){.fd = job->lanes[i]->rails[k]->fd, .events = POLLIN};
        deadline = ppi_min(deadline, thread->sleeps[i].deadline);
    }
    ppi_poll_until(thread->fds, (size_t)(fd - thread->fds), deadline);
}

static void run_due_lanes(struct ppi_background_thread *thread)
{
    const struct ppi_job *job = thread->job;
    const struct pollfd *fd = thread->fds;
    const uint64_t now = ppi_clock_now();
    for (int i = 0; i < job->lane_count; i++) {
        bool is_due = now >= thread->sleeps[i].deadline;
        if (fd->revents)
            eventfd_read(fd->fd, &(eventfd_t){0});
        for (int k = 0; k <= rails_watched(thread, i); k++)
            is_due |= fd++->revents != 0;
        if (is_due)
            thread->sleeps[i] = ppi_background_run(job->lanes[i]);
    }
}

static void run(void *argument)
{
    struct ppi_background_thread *thread = argument;
    ppi_thread_ask_for_short_slices();
    while (!thread->worker.must_stop) {
        sleep_until_due(thread);
        run_due_lanes(thread);
    }
    for (int i = 0; i < thread->job->lane_count; i++)
        ppi_background_flush(thread->job->lanes[i]);
}

static void wake(void *argument)
{
    const struct ppi_background_thread *thread = argument;
    struct ppi_waiter *waiter = thread->job->lanes[0]->waiter;
    waiter->ops->set_alarm(waiter, 0);
}

static int start_thread(struct ppi_background_thread *thread)
{
    const struct ppi_job *job = thread->job;
    for (int i = 0; i < job->lane_count; i++)
        if ((thread->alarms[i] = ppi_waiter_add_alarm(job->lanes[i])) < 0)
            return errno;
    thread->worker = (struct ppi_worker){.run = run, .wake = wake, .context = thread};
    return ppi_worker_start(&thread->worker, "pp-background");
}

pp_status ppi_background_thread_start(struct ppi_job *job)
{
    const size_t most_fds = (size_t)job->lane_count * (1 + PPI_MAX_RAILS);
    struct ppi_background_thread *thread =
        calloc(1, sizeof *thread + most_fds * sizeof *thread->fds);
    if (!thread)
        return ppi_out_of_memory("the background thread");
    thread->job = job;
    const int error = start_thread(thread);
    if (error) {
        free(thread);
        return ppi_fail(PP_ERR_LIMIT, "cannot start the background thread: %s",
                        ppi_errno_text(error).text);
    }
    job->background_thread = thread;
    return PP_OK;
}

void ppi_background_thread_stop(struct ppi_job *job)
{
    if (!job->background_thread)
        return;
    ppi_worker_stop(&job->background_thread->worker);
    free(job->background_thread);
    job->background_thread = NULL;
}
