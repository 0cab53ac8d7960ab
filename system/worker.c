/* Keeps the list of the process's workers, and stops them when it exits. */
#include "system/worker.h"

#include <stdlib.h>

#include "base/units.h"
#include "system/clock.h"
#include "system/thread.h"

static pthread_mutex_t workers_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ppi_list workers;

static void lock_workers(void)
{
    pthread_mutex_lock(&workers_lock);
}

static void unlock_workers(void)
{
    pthread_mutex_unlock(&workers_lock);
}

/* A child of fork has none of its parent's threads. */
static void forget_workers(void)
{
    ppi_list_init(&workers);
    unlock_workers();
}

void ppi_worker_ask_to_stop(struct ppi_worker *worker)
{
    worker->must_stop = true;
    worker->wake(worker->context);
}

static void join(struct ppi_worker *worker)
{
    if (!worker->is_joined)
        pthread_join(worker->thread, NULL);
    worker->is_joined = true;
}

/* The wait is bounded for two reasons. A worker may be in a callback that never returns, and a
 * signal handler that calls exit may have interrupted the holder of a lock that a worker needs. */
static void stop_all(void)
{
    if (pthread_mutex_trylock(&workers_lock) != 0)
        return;
    PPI_EACH_BY (struct ppi_worker, worker, &workers, node)
        ppi_worker_ask_to_stop(worker);
    const uint64_t deadline = ppi_clock_now() + PPI_SECOND;
    const struct timespec pause = ppi_timespec(100 * PPI_MICROSECOND);
    PPI_EACH_BY (struct ppi_worker, worker, &workers, node) {
        while (!worker->has_stopped && !pthread_equal(worker->thread, pthread_self()) &&
               ppi_clock_now() < deadline)
            nanosleep(&pause, NULL);
        if (worker->has_stopped)
            join(worker);
    }
    unlock_workers();
}

static void install_handlers(void)
{
    ppi_list_init(&workers);
    pthread_atfork(lock_workers, unlock_workers, forget_workers);
    atexit(stop_all);
}

static void *run(void *argument)
{
    struct ppi_worker *worker = argument;
    /* A callback may call exit at once, and the exit handler must find the list complete and
     * unlocked. This thread must not wait for the lock, which the exit handler holds while it waits
     * for this thread. */
    while (sem_wait(&worker->is_listed) != 0)
        continue;
    ppi_thread_allow_faults();
    worker->run(worker->context);
    worker->has_stopped = true;
    return NULL;
}

int ppi_worker_start(struct ppi_worker *worker, const char *name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, install_handlers);
    sem_init(&worker->is_listed, 0, 0);
    lock_workers();
    const int error = ppi_thread_start(&worker->thread, name, run, worker);
    if (!error)
        ppi_list_append(&workers, &worker->node);
    unlock_workers();
    sem_post(&worker->is_listed);
    return error;
}

void ppi_worker_stop(struct ppi_worker *worker)
{
    /* The join is outside the lock, because a callback that forks needs the lock. */
    lock_workers();
    ppi_list_remove(&worker->node);
    unlock_workers();
    ppi_worker_ask_to_stop(worker);
    join(worker);
}
