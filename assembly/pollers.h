/* Progress threads. Each is a poller: it drives some lanes, and sleeps on some of their rails. */
#ifndef PPI_POLLERS_H
#define PPI_POLLERS_H

#include "core/state/job.h"

/* For a job that is running. After a failure none is left. */
pp_status ppi_pollers_start(struct ppi_job *job);
/* Waits for the callbacks that they are running. Harmless if there are none. */
void ppi_pollers_stop(struct ppi_job *job);

#endif
