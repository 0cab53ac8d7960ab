/* The progress threads, or pollers. Each makes progress on some lanes, and sleeps on some of their
 * rails. */
#pragma once

#include "core/state/job.h"

/* The job must be running. After a failure, no poller is left running. */
pp_status ppi_pollers_start(struct ppi_job *job);
/* Stops the pollers, and waits for the callbacks that they are running. Does nothing if there are
 * none. */
void ppi_pollers_stop(struct ppi_job *job);
