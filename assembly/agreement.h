/* Collective steps over the bootstrap's connections, for use before the rails work. They keep the
 * ranks in step: every rank makes the same calls, and a failure on one rank fails all of them. */
#pragma once

#include "bootstrap/bootstrap.h"

/* One rank's contribution to ppi_agree. */
struct ppi_vote {
    uint32_t status, number;
};

struct ppi_agreement {
    struct ppi_bootstrap *bootstrap;
    int rank, size;
    struct ppi_vote *votes; /* Each rank's vote in the last ppi_agree. */
};

/* Gathers `size` bytes from each rank. The caller frees `*everyones`, also after a failure. */
pp_status ppi_agreement_allgather(const struct ppi_agreement *agreement, const void *mine,
                                  size_t size, void **everyones);
/* An allreduce of a status and a number. If any rank's status is a failure, the call fails on every
 * rank, with that rank's error message. Otherwise `*number` becomes the maximum over all ranks. */
pp_status ppi_agree(const struct ppi_agreement *agreement, pp_status ours, uint32_t *number);
/* Returns the lowest rank that gave `number` to the last ppi_agree. Some rank must have given
 * it. */
int ppi_agreement_first_rank_with(const struct ppi_agreement *agreement, uint32_t number);
