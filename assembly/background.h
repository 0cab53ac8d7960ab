/* The thread that makes background progress on all lanes of a port. */
#ifndef PPI_BACKGROUND_THREAD_H
#define PPI_BACKGROUND_THREAD_H

#include "core/state/job.h"

/* For a job that is running. */
pp_status ppi_background_thread_start(struct ppi_job *job);
/* Harmless if there is none. */
void ppi_background_thread_stop(struct ppi_job *job);

#endif
