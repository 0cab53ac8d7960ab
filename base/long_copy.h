/* Copies of thousands of bytes between buffers that do not overlap. */
#pragma once

#include <stdbool.h>

#include "base/bytes.h"

/* Below this size, memcpy itself uses vectors. */
enum { PPI_LONG_COPY = 2 * PPI_KIB };

/* The most that one call, or one poll of a rail, copies before it lets other work have a turn. It
 * takes about 0.1 ms, and about 1 ms if every page must be faulted in. */
enum { PPI_COPY_SLICE = PPI_MIB };

/* Whether `rep movsb`, which memcpy and the kernel use, may be slow for these addresses. On AMD it
 * takes up to eight times as long if the destination's page offset is 1 to 31 bytes past the
 * source's. */
bool ppi_string_copy_is_slow(uintptr_t to, uintptr_t from);

void ppi_copy_with_vectors(void *to, const void *from, size_t size);

/* Copies equally fast at any alignment. It takes any size, and accepts NULL if the size is 0. */
static inline void ppi_copy_long(void *to, const void *from, size_t size)
{
    if (size < PPI_LONG_COPY)
        ppi_copy(to, from, size);
    else
        ppi_copy_with_vectors(to, from, size);
}

/* Like ppi_copy_long, but with non-temporal stores where the processor has them. A release store
 * that follows becomes visible after the copied bytes. */
void ppi_copy_past_caches(void *to, const void *from, size_t size);
