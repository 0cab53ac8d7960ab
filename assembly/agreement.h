/* The ranks during the address exchange: what they know of each other, and how they agree. */
#ifndef PPI_AGREEMENT_H
#define PPI_AGREEMENT_H

#include "bootstrap/bootstrap.h"

/* How a step went on one rank, and a number of which everyone learns the largest. */
struct ppi_vote {
    uint32_t status, number;
};

struct ppi_agreement {
    struct ppi_bootstrap *bootstrap;
    int rank, size;
    struct ppi_vote *votes; /* The last one of each rank. */
};

/* `*everyones` is to be freed, whatever it returns. */
pp_status ppi_agreement_allgather(const struct ppi_agreement *agreement, const void *mine,
                                  size_t size, void **everyones);
/* If the step failed on any rank, it fails on all, with that rank's sentence. */
pp_status ppi_agree(const struct ppi_agreement *agreement, pp_status ours, uint32_t *number);
/* The lowest rank whose last vote had that number, which one had. */
int ppi_agreement_first_rank_with(const struct ppi_agreement *agreement, uint32_t number);

#endif
