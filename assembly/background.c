/* Runs the background thread, and stops it at pp_close or when the process exits. */
#include "assembly/background.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>

#include "core/background/background.h"
#include "core/base/error.h"
#include "system/clock.h"
#include "system/descriptors.h"
#include "system/thread.h"
#include "system/waiter.h"

struct ppi_background_thread {
    struct ppi_background_thread *next;
    pthread_t thread;
    struct ppi_job *job;
    atomic_bool must_stop, has_stopped;
    struct ppi_background_sleep sleeps[PPI_MAX_LANES];
    struct pollfd fds[]; /* For each lane: its alarm, and then the rails that are watched. */
};

/* The process's threads, for its exit. */
static pthread_mutex_t threads_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ppi_background_thread *threads;

static int rails_watched(const struct ppi_background_thread *thread, int lane)
{
    return thread->sleeps[lane].watches_rails ? thread->job->rail_count : 0;
}

static void sleep_until_due(struct ppi_background_thread *thread)
{
    const struct ppi_job *job = thread->job;
    struct pollfd *fd = thread->fds;
    uint64_t deadline = PPI_NEVER;
    for (int i = 0; i < job->lane_count; i++) {
        *fd++ = (struct pollfd){.fd = ppi_waiter_alarm(job->lanes[i]), .events = POLLIN};
        for (int k = 0; k < rails_watched(thread, i); k++)
            *fd++ = (struct pollfd){.fd = job->lanes[i]->rails[k]->fd, .events = POLLIN};
        deadline = ppi_min(deadline, thread->sleeps[i].deadline);
    }
    const struct timespec timeout = ppi_timespec(deadline - ppi_min(deadline, ppi_clock_now()));
    ppoll(thread->fds, (nfds_t)(fd - thread->fds), deadline == PPI_NEVER ? NULL : &timeout, NULL);
}

static void run_due_lanes(struct ppi_background_thread *thread)
{
    const struct ppi_job *job = thread->job;
    const struct pollfd *fd = thread->fds;
    const uint64_t now = ppi_clock_now();
    for (int i = 0; i < job->lane_count; i++) {
        bool is_due = now >= thread->sleeps[i].deadline;
        if (fd->revents)
            ppi_waiter_clear_alarm(job->lanes[i]);
        for (int k = 0; k <= rails_watched(thread, i); k++)
            is_due |= fd++->revents != 0;
        if (is_due)
            thread->sleeps[i] = ppi_background_run(job->lanes[i]);
    }
}

static void *run(void *argument)
{
    struct ppi_background_thread *thread = argument;
    ppi_thread_allow_faults();
    ppi_thread_ask_for_short_slices();
    while (!thread->must_stop) {
        sleep_until_due(thread);
        run_due_lanes(thread);
    }
    for (int i = 0; i < thread->job->lane_count; i++)
        ppi_background_flush(thread->job->lanes[i]);
    thread->has_stopped = true;
    return NULL;
}

static void ask_to_stop(struct ppi_background_thread *thread)
{
    struct ppi_waiter *waiter = thread->job->lanes[0]->waiter;
    thread->must_stop = true;
    waiter->ops->set_alarm(waiter, 0);
}

/* With the lock of the list. */
static void join(struct ppi_background_thread *thread)
{
    struct ppi_background_thread **link = &threads;
    while (*link != thread)
        link = &(*link)->next;
    *link = thread->next;
    pthread_join(thread->thread, NULL);
    thread->job->background_thread = NULL;
    free(thread);
}

/* libfabric frees its providers when the process exits, so no rail may be polled by then. The wait
 * is bounded, because a signal handler that calls exit may have interrupted the holder of a lock
 * that the thread needs. */
static void stop_all(void)
{
    if (pthread_mutex_trylock(&threads_lock) != 0)
        return;
    const uint64_t deadline = ppi_clock_now() + PPI_SECOND;
    const struct timespec pause = ppi_timespec(100 * PPI_MICROSECOND);
    while (threads && ppi_clock_now() < deadline) {
        ask_to_stop(threads);
        nanosleep(&pause, NULL);
        if (threads->has_stopped)
            join(threads);
    }
    pthread_mutex_unlock(&threads_lock);
}

static void lock_threads(void)
{
    pthread_mutex_lock(&threads_lock);
}

static void unlock_threads(void)
{
    pthread_mutex_unlock(&threads_lock);
}

/* A child of fork has none of its parent's threads. */
static void forget_threads(void)
{
    threads = NULL;
    unlock_threads();
}

static void install_handlers(void)
{
    pthread_atfork(lock_threads, unlock_threads, forget_threads);
    atexit(stop_all);
}

static int launch(struct ppi_background_thread *thread)
{
    const struct ppi_job *job = thread->job;
    for (int i = 0; i < job->lane_count; i++)
        if (!ppi_waiter_add_alarm(job->lanes[i]))
            return errno;
    return ppi_thread_start(&thread->thread, "pp-background", run, thread);
}

pp_status ppi_background_thread_start(struct ppi_job *job)
{
    if (job->size == 1)
        return PP_OK;
    const size_t most_fds = (size_t)job->lane_count * (size_t)(1 + job->rail_count);
    struct ppi_background_thread *thread =
        calloc(1, sizeof *thread + most_fds * sizeof *thread->fds);
    if (!thread)
        return ppi_out_of_memory("the background thread");
    thread->job = job;
    const int error = launch(thread);
    if (error) {
        free(thread);
        return ppi_fail(PP_ERR_LIMIT, "cannot start the background thread: %s",
                        ppi_errno_text(error).text);
    }
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    lock_threads();
    thread->next = threads;
    threads = job->background_thread = thread;
    unlock_threads();
    return PP_OK;
}

void ppi_background_thread_stop(struct ppi_job *job)
{
    lock_threads();
    if (job->background_thread) {
        ask_to_stop(job->background_thread);
        join(job->background_thread);
    }
    unlock_threads();
}
