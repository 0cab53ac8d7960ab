/* Makes allocations fail, in a program that links the target failing_allocations. That covers the
 * program and the static library, but not what libc or libfabric allocate for themselves. */
#ifndef TESTS_FAILING_H
#define TESTS_FAILING_H

#include <stdbool.h>

/* Unless it is NULL, it is asked before each allocation and mapping, on that thread. A block from a
 * lane's pool counts too, since any of them may be the one for which there is no spare. */
extern bool (*allocation_fails)(void);

/* Blocks and mappings that were made, less those that were given back. */
long allocations_held(void);

#endif
