/* The linker sends each call here, so the sanitizers' own allocators stay in place beneath. */
#include "tests/allocator/allocator.h"

#include <errno.h>
#include <search.h>
#include <stdint.h>
#include <string.h>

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

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
#define WRAP(type, name, ...)        \
    type __real_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__); \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, malloc, size_t size)
{
    return is_refused() ? NULL : taken(__real_malloc(size), size);
}

WRAP(void *, calloc, size_t count, size_t size)
{
    return is_refused() ? NULL : taken(__real_calloc(count, size), count * size);
}

WRAP(void *, aligned_alloc, size_t alignment, size_t size)
{
    return is_refused() ? NULL : taken(__real_aligned_alloc(alignment, size), size);
}

WRAP(int, posix_memalign, void **block, size_t alignment, size_t size)
{
    const int error = is_refused() ? ENOMEM : __real_posix_memalign(block, alignment, size);
    if (!error)
        taken(*block, size);
    return error;
}

WRAP(void *, realloc, void *block, size_t size)
{
    return is_refused() ? NULL : taken(__real_realloc(given(block), size), size);
}

WRAP(void *, reallocarray, void *block, size_t count, size_t size)
{
    return is_refused() ? NULL
                        : taken(__real_reallocarray(given(block), count, size), count * size);
}

WRAP(char *, strdup, const char *text)
{
    return is_refused() ? NULL : taken(__real_strdup(text), strlen(text) + 1);
}

/* Its nodes are libc's, so they can be refused but not seen. */
WRAP(void *, tsearch, const void *key, void **root, int (*compare)(const void *, const void *))
{
    return !tfind(key, root, compare) && is_refused() ? NULL : __real_tsearch(key, root, compare);
}

WRAP(void, free, void *block)
{
    __real_free(given(block));
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,bugprone-macro-parentheses)
