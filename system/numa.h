/* Puts memory and threads on a NUMA node. All of it is advice: nothing fails or prints, and node -1
 * means anywhere. */
#ifndef PPI_NUMA_H
#define PPI_NUMA_H

#include <stdbool.h>
#include <stddef.h>

/* `node`, or -1 if placing memory there is pointless or unwanted: the host has one node, or the
 * user gave the process a policy, as numactl does. */
int ppi_numa_usable(int node);
/* The node that has all the CPUs which this thread may use. -1 if none has, or it is the only one.
 */
int ppi_numa_node_here(void);

/* Puts the range's pages on `node`. One that begins at a page gets a policy, and is not touched.
 * Any other must be this thread's to write. Call it before the memory is registered, which pins it.
 */
void ppi_numa_place(void *data, size_t size, int node);
/* Narrows this thread's CPUs to those of `node`. False, with no change, if it may use none. */
bool ppi_numa_bind_thread(int node);

#endif
