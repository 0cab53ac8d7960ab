/* The linker sends each call here, so the sanitizers' own allocators stay in place beneath. */
#include "tests/allocator/allocator.h"

#include <errno.h>
#include <search.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "tests/wrap.h"

WRAP(malloc);
WRAP(calloc);
WRAP(aligned_alloc);
WRAP(posix_memalign);
WRAP(realloc);
WRAP(reallocarray);
WRAP(strdup);
WRAP(tsearch);
WRAP(free);

struct allocator_watch allocator_watch;

static _Thread_local bool is_watching;

static bool is_refused(void)
{
    if (is_watching || !allocator_watch.refuses)
        return false;
    is_watching = true;
    const bool refuses = allocator_watch.refuses();
    is_watching = false;
    if (refuses)
        errno = ENOMEM;
    return refuses;
}

static void *taken(void *block, size_t size)
{
    if (block && !is_watching && allocator_watch.took) {
        is_watching = true;
        allocator_watch.took(block, size);
        is_watching = false;
    }
    return block;
}

static void *given(void *block)
{
    if (block && !is_watching && allocator_watch.gives) {
        is_watching = true;
        allocator_watch.gives(block);
        is_watching = false;
    }
    return block;
}

void *wrapped_malloc(size_t size)
{
    return is_refused() ? NULL : taken(real_malloc(size), size);
}

void *wrapped_calloc(size_t count, size_t size)
{
    return is_refused() ? NULL : taken(real_calloc(count, size), count * size);
}

void *wrapped_aligned_alloc(size_t alignment, size_t size)
{
    return is_refused() ? NULL : taken(real_aligned_alloc(alignment, size), size);
}

int wrapped_posix_memalign(void **block, size_t alignment, size_t size)
{
    const int error = is_refused() ? ENOMEM : real_posix_memalign(block, alignment, size);
    if (!error)
        taken(*block, size);
    return error;
}

void *wrapped_realloc(void *block, size_t size)
{
    return is_refused() ? NULL : taken(real_realloc(given(block), size), size);
}

void *wrapped_reallocarray(void *block, size_t count, size_t size)
{
    return is_refused() ? NULL : taken(real_reallocarray(given(block), count, size), count * size);
}

char *wrapped_strdup(const char *text)
{
    return is_refused() ? NULL : taken(real_strdup(text), strlen(text) + 1);
}

/* Its nodes are libc's, so they can be refused but not seen. */
void *wrapped_tsearch(const void *key, void **root, int (*compare)(const void *, const void *))
{
    return !tfind(key, root, compare) && is_refused() ? NULL : real_tsearch(key, root, compare);
}

void wrapped_free(void *block)
{
    real_free(given(block));
}
