/* The thread that makes background progress on all lanes of a port. */
#pragma once

#include "core/state/job.h"

/* The job must be running. */
pp_status ppi_background_thread_start(struct ppi_job *job);
/* Does nothing if the thread was not started. */
void ppi_background_thread_stop(struct ppi_job *job);
