/* The arithmetic of pp_allreduce. */
#ifndef PPI_REDUCE_H
#define PPI_REDUCE_H

#include "core/interfaces/wire.h"

/* Every pp_type is this wide. */
enum { PPI_VALUE_SIZE = 8 };

/* Combines `size` bytes of `theirs` into `ours`, by the terms' type and op. Swapping the two would
 * give the same bits. They may have any alignment, and do not overlap. */
void ppi_reduce(const struct ppi_collective_args *args, void *ours, const void *theirs,
                size_t size);

#endif
