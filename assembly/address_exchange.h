/* The address exchange: the first of start-up's two steps. */
#ifndef PPI_ADDRESS_EXCHANGE_H
#define PPI_ADDRESS_EXCHANGE_H

#include "bootstrap/bootstrap.h"
#include "core/state/job.h"

/* Opens the rails that the job needs, and fills in their directories. If it fails on one rank, it
 * fails on all, after the same allgathers. */
pp_status ppi_exchange_addresses(struct ppi_job *job, struct ppi_bootstrap *bootstrap,
                                 const struct ppi_identity *identity);
/* ppi_job_free, for a job that may have been through the exchange. */
void ppi_exchange_free_job(struct ppi_job *job);

#endif
