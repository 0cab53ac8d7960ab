/* Allocation that never fails: running out of memory ends ppinfo. */
#ifndef PPINFO_MEMORY_H
#define PPINFO_MEMORY_H

#include <stddef.h>

/* `allocate` returns zeroed memory. */
void *allocate(size_t count, size_t size);
void *resize(void *block, size_t count, size_t size);
_Noreturn void run_out_of_memory(void);

#endif
