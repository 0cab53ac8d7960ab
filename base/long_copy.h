/* Copies of thousands of bytes between buffers that do not overlap. */
#ifndef PPI_LONG_COPY_H
#define PPI_LONG_COPY_H

#include <stdbool.h>

#include "base/bytes.h"

/* Below this, memcpy uses vectors itself. */
enum { PPI_LONG_COPY = 2 * PPI_KIB };

/* The most that one call, or one poll of a rail, copies before it lets other work have a turn. It
 * takes about 0.1 ms, and about 1 ms if every page must be faulted in. */
enum { PPI_COPY_SLICE = PPI_MIB };

/* Whether the string instruction, which memcpy and the kernel copy with, may crawl here. AMD's
 * takes up to eight times as long if it writes 1 to 31 bytes past the page offset that it reads. */
bool ppi_string_copy_is_slow(uintptr_t to, uintptr_t from);

/* As fast at any alignment. It takes any size, and NULL for none. */
void ppi_copy_long(void *to, const void *from, size_t size);

/* The same, but it leaves the bytes in no cache, if the processor can do that. A release store that
 * follows is seen after them. */
void ppi_copy_past_caches(void *to, const void *from, size_t size);

#endif
