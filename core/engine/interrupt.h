/* pp_interrupt may be called while pp_close frees the port, so it acts only on a listed job. */
#pragma once

#include "core/state/job.h"

void ppi_interrupt_list(struct ppi_job *job);
/* On return, no pp_interrupt uses the job. Does nothing to a job that is not listed. */
void ppi_interrupt_unlist(struct ppi_job *job);
