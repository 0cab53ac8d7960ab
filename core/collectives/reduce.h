/* The arithmetic of reductions. */
#pragma once

#include <stdbool.h>

#include <parcelport.h>

enum { PPI_TYPE_COUNT = PP_UINT8 + 1, PPI_OP_COUNT = PP_BIT_XOR + 1 };

size_t ppi_type_size(pp_type type);
bool ppi_type_is_floating(pp_type type);

/* Stores the reduction of `size` bytes of `ours` and `theirs`. The buffers may have any alignment.
 * `result` may be `ours`, and otherwise overlaps neither. */
void ppi_reduce(pp_type type, pp_reduce_op op, void *result, const void *ours, const void *theirs,
                size_t size);
