/* The limit on locked memory, which bounds the memory that can be registered with an RDMA
 * device. */
#pragma once

#include <stdint.h>

#include "system/descriptors.h"

/* Raises the soft limit to the hard limit. Returns false if it was already there. */
bool ppi_locked_memory_raise(void);
/* Returns the limit in bytes, or UINT64_MAX if there is none or this process is exempt. */
uint64_t ppi_locked_memory_limit(void);
/* Advice to append to an error that the limit may have caused. It is empty if there is no limit. */
struct ppi_errno_text ppi_locked_memory_advice(void);
