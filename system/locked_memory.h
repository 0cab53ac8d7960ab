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
/* To end a sentence about `error`, an errno of either sign. Empty unless the limit may be why. */
struct ppi_errno_text ppi_locked_memory_text(int error);

#endif
