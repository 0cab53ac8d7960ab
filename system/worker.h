/* A thread that polls rails. libfabric frees its providers when the process exits, so such a thread
 * is stopped before then. */
#ifndef PPI_WORKER_H
#define PPI_WORKER_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/list.h"

/* The caller sets the first three, and zeroes the rest. */
struct ppi_worker {
    void (*run)(void *context);  /* Returns once `must_stop` is set. */
    void (*wake)(void *context); /* Has `run` notice that. It takes no lock. */
    void *context;

    atomic_bool must_stop, has_stopped;
    bool is_joined;
    pthread_t thread;
    struct ppi_list node;
};

/* Returns 0 or an errno. */
int ppi_worker_start(struct ppi_worker *worker, const char *name);
/* Does not wait. */
void ppi_worker_ask_to_stop(struct ppi_worker *worker);
/* Waits for the thread to end. The process's exit may have ended it already. */
void ppi_worker_stop(struct ppi_worker *worker);

#endif
