/* Lets a test see, and refuse, each allocation of the code that is linked into it: its own and the
 * static library's, but not what libc or libfabric allocate for themselves. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Each may be NULL. They run on the allocating thread, and what they allocate goes unseen. */
extern struct allocator_watch {
    bool (*refuses)(void);
    void (*took)(void *block, size_t size);
    void (*gives)(void *block); /* It may be one that `took` never saw. */
} allocator_watch;
