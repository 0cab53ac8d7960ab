/* Fails one allocation of this process, and keeps count of what it holds. */
#pragma once

#include <stdbool.h>

/* Allocations are numbered from 1, so 0 fails none. Mappings count. So do blocks from a lane's
 * pool, since any of them may be the one for which there is no spare. */
void watch_begin(long failing, bool with_sockets);
bool watch_has_injected(void);
/* Blocks, mappings and descriptors, beyond those that it had at the beginning. */
long watch_memory_held(void);
long watch_descriptors_held(void);
