/* Places memory and threads on a NUMA node. Placement is only advice, so nothing here fails or
 * prints. Node -1 means anywhere. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns `node`, or -1 if placing memory there is pointless or unwanted: the host has only one
 * node, or the user has given the process a memory policy, as numactl does. */
int ppi_numa_usable(int node);
/* Returns the node that has all of the CPUs that this thread may use. Returns -1 if there is no
 * such node, or if the host has only one node. */
int ppi_numa_node_here(void);

/* Moves the range's pages to `node`. A page-aligned range gets a memory policy, and is not touched.
 * Any other range is written to, so no other thread may use it. Call this before the memory is
 * registered, because registration pins the pages. */
void ppi_numa_place(void *data, size_t size, int node);
/* Restricts this thread to its CPUs on `node`. Returns false, with no change, if it has none
 * there. */
bool ppi_numa_bind_thread(int node);
