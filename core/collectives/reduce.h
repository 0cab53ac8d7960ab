/* The arithmetic of pp_allreduce. */
#pragma once

#include "core/interfaces/wire.h"

/* The size of every pp_type, in bytes. */
enum { PPI_VALUE_SIZE = 8 };

/* Reduces `size` bytes of `theirs` into `ours`, by the type and op in `args`. The buffers may have
 * any alignment, and must not overlap. */
void ppi_reduce(const struct ppi_collective_args *args, void *ours, const void *theirs,
                size_t size);
