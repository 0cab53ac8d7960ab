/* Recursive doubling, which begins every collective and is the whole of a small one. */
#pragma once

#include "core/collectives/message.h"

enum { PPI_MAX_PARTNERS = PPI_RANK_BITS + 1 };

/* Compares the arguments in the collective's envelope with those of all other ranks. If all agree,
 * also performs the collective on `data`, unless `data` is NULL. Otherwise every rank gets two
 * ranks that disagree in `mismatch`, which the caller has zeroed. */
pp_status ppi_recursive_doubling(struct ppi_collective *collective, void *data,
                                 struct ppi_mismatch *mismatch);

static inline bool ppi_is_mismatch(const struct ppi_mismatch *mismatch)
{
    return mismatch->ranks[0] != mismatch->ranks[1];
}

/* Stores the ranks that this rank exchanges messages with, and returns their number. */
int ppi_doubling_partners(const struct ppi_job *job, int partners[PPI_MAX_PARTNERS]);
