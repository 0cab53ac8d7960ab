/* The monitor thread sleeps on the lifelines and runs the failure detector. So a rank learns of
 * aborts and losses even while its program computes. */
#pragma once

#include "bootstrap/bootstrap.h"
#include "bootstrap/membership/detector.h"
#include "bootstrap/tree/tree.h"

#include <semaphore.h>

/* The tree's lock protects the whole struct. */
struct ppi_bootstrap {
    struct ppi_tree tree;
    struct ppi_pprun pprun;
    bool is_adopted; /* The job was started with pp_start_with. */

    /* A job of one rank has no thread. */
    pthread_t thread;
    sem_t has_stopped;
    int wake_fd;
};

/* Call this after the contacts have been exchanged. The detector starts idle. */
pp_status ppi_monitor_start(struct ppi_bootstrap *bootstrap);
/* Waits for the other ranks in the shutdown barrier, unless the detector is idle. */
void ppi_monitor_stop(struct ppi_bootstrap *bootstrap);
