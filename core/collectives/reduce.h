/* The arithmetic of pp_allreduce. */
#ifndef PPI_REDUCE_H
#define PPI_REDUCE_H

#include "core/interfaces/wire.h"

/* The size of every pp_type, in bytes. */
enum { PPI_VALUE_SIZE = 8 };

/* Reduces `size` bytes of `theirs` into `ours`, by the type and op in `args`. The buffers may have
 * any alignment, and must not overlap. */
void ppi_reduce(const struct ppi_collective_args *args, void *ours, const void *theirs,
                size_t size);

#endif
