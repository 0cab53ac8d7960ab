/* Memory for a tool that can do nothing without it. */
#ifndef PPINFO_MEMORY_H
#define PPINFO_MEMORY_H

#include <stddef.h>

/* These end the program when memory runs out. `allocate` zeroes. */
void *allocate(size_t count, size_t size);
void *resize(void *block, size_t count, size_t size);
_Noreturn void run_out_of_memory(void);

#endif
