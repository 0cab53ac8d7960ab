/* The exchange that opens every collective, and is all there is to a small one. */
#ifndef PPI_RECURSIVE_DOUBLING_H
#define PPI_RECURSIVE_DOUBLING_H

#include "core/collectives/message.h"

enum { PPI_MOST_PARTNERS = PPI_RANK_BITS + 1 };

/* Compares the terms in the mailing's envelope with those of all other ranks. If they are alike,
 * it has also carried out the collective on `data`, unless that is NULL. If they are not, every
 * rank finds so, and gets two ranks that differ in `dissent`, which starts as zeros. */
pp_status ppi_recursive_doubling(struct ppi_collective *collective, void *data,
                                 struct ppi_mismatch *mismatch);

static inline bool ppi_is_mismatch(const struct ppi_mismatch *mismatch)
{
    return mismatch->ranks[0] != mismatch->ranks[1];
}

/* Stores the ranks that this one exchanges letters with, and returns how many there are. */
int ppi_doubling_partners(const struct ppi_job *job, int partners[PPI_MOST_PARTNERS]);

#endif
