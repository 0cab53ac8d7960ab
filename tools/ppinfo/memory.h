/* Allocation that never fails: running out of memory ends ppinfo. */
#pragma once

#include <stddef.h>

/* `allocate` returns zeroed memory. */
void *allocate(size_t count, size_t size);
void *resize(void *block, size_t count, size_t size);
_Noreturn void run_out_of_memory(void);
