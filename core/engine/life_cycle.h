/* The life cycle of a job, in the order in which assembly/ calls it. */
#pragma once

#include "core/state/job.h"

/* The caller must still give each lane a waiter. */
pp_status ppi_job_create(const char *settings, struct ppi_job **created);
/* Takes ownership of one rail for each lane. */
void ppi_job_add_rails(struct ppi_job *job, struct ppi_rail *const *rails);
/* Passes the registration barrier. The address exchange has put the rails and the address tables in
 * place by then. */
pp_status ppi_job_start(struct ppi_job *job, int rank, int size);
/* This is collective if the job is running. Whatever it returns, the job can then only be freed. */
pp_status ppi_job_close(struct ppi_job *job);
/* Closes the job on this rank alone, after delivering for at most `timeout`. */
pp_status ppi_job_leave(struct ppi_job *job, uint64_t timeout);
/* Closes every link and fails all pending work, so that no peer is left waiting for this rank. */
void ppi_job_cut_off(struct ppi_job *job);
/* The first half of ppi_job_free, which may come earlier. Afterwards the lanes can only be woken.
 */
void ppi_job_close_rails(struct ppi_job *job);
/* A job that was started must be closed or cut off first. */
void ppi_job_free(struct ppi_job *job);
