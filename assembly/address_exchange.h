/* The address exchange. It comes before the registration barrier: see start.c. */
#pragma once

#include "bootstrap/bootstrap.h"
#include "core/state/job.h"

/* Opens the rails that the job needs, and fills in an address table for each provider. The call is
 * collective. If it fails on one rank, it fails on every rank, after the same number of
 * allgathers. */
pp_status ppi_exchange_addresses(struct ppi_job *job, struct ppi_bootstrap *bootstrap,
                                 const struct ppi_identity *identity);
/* Frees a job, along with any address tables that the exchange has made for it. */
void ppi_exchange_free_job(struct ppi_job *job);
