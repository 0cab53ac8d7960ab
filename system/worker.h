/* A worker is a thread that polls rails. libfabric frees its providers when the process exits, so
 * an exit handler stops all workers before that. */
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/list.h"

/* The caller sets the first three members, and zeroes the rest. */
struct ppi_worker {
    void (*run)(void *context);  /* Returns once `must_stop` is set. */
    void (*wake)(void *context); /* Wakes `run` to check that flag. It must take no lock. */
    void *context;

    atomic_bool must_stop, has_stopped;
    bool is_joined;
    pthread_t thread;
    sem_t is_listed;
    struct ppi_list node;
};

/* Returns 0 or an errno. */
int ppi_worker_start(struct ppi_worker *worker, const char *name);
/* Returns without waiting for the thread. */
void ppi_worker_ask_to_stop(struct ppi_worker *worker);
/* Stops the thread and joins it, unless the exit handler has already done so. */
void ppi_worker_stop(struct ppi_worker *worker);
