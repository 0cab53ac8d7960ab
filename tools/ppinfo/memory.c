/* Allocates, or ends the program. */
#include "memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void run_out_of_memory(void)
{
    fputs("ppinfo: out of memory\n", stderr);
    exit(EXIT_FAILURE);
}

void *resize(void *block, size_t count, size_t size)
{
    block = reallocarray(block, count > 0 ? count : 1, size);
    if (!block)
        run_out_of_memory();
    return block;
}

void *allocate(size_t count, size_t size)
{
    return memset(resize(NULL, count, size), 0, count * size);
}
