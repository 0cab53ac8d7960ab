/* The limit on locked memory, which bounds what an RDMA device may be given: raised as needed, and
 * named when it is in the way. */
#ifndef PPI_LOCKED_MEMORY_H
#define PPI_LOCKED_MEMORY_H

#include <stdint.h>

#include "system/descriptors.h"

/* Raises the soft limit to the hard one. False if it was there already. */
bool ppi_locked_memory_raise(void);
/* In bytes. UINT64_MAX if there is none, or this process is exempt. */
uint64_t ppi_locked_memory_limit(void);
/* To end the sentence of a failure that the limit may have caused. Empty if there is no limit. */
struct ppi_errno_text ppi_locked_memory_advice(void);

#endif
