/* Keeps fork from taking pinned pages away from a NIC.
 *
 * An old kernel shares pinned pages with a child as copy-on-write. The parent's next store then
 * moves the parent to a new page, while the NIC goes on using the old page. A kernel with
 * copy-on-fork gives the child a copy at once, and needs no help. */
#pragma once

#include <stdbool.h>

/* Returns whether this host has a NIC that pins pages, and a kernel without copy-on-fork. If so,
 * tells rdma-core to keep the pages that it registers out of children. That fails if the process
 * has registered memory already. */
bool ppi_fork_protect(void);
