/* Wraps each way in which the library gets memory. */
#include "tests/allocations/failing.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "core/pool.h"
#include "tests/wrap.h"

WRAP(malloc);
WRAP(calloc);
WRAP(aligned_alloc);
WRAP(posix_memalign);
WRAP(reallocarray);
WRAP(strdup);
WRAP(free);
WRAP(mmap);
WRAP(munmap);
WRAP(ppi_pool_take);
WRAP(ppi_pool_take_within);

bool (*allocation_fails)(void);
static atomic_long held;
/* The pool's own allocation is the one that was asked about already. */
static _Thread_local bool is_in_pool;

long allocations_held(void)
{
    return held;
}

static bool fails(void)
{
    if (is_in_pool || !allocation_fails || !allocation_fails())
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    held += block != NULL;
    return block;
}

void *wrapped_malloc(size_t size)
{
    return fails() ? NULL : counted(real_malloc(size));
}

void *wrapped_calloc(size_t count, size_t size)
{
    return fails() ? NULL : counted(real_calloc(count, size));
}

void *wrapped_aligned_alloc(size_t alignment, size_t size)
{
    return fails() ? NULL : counted(real_aligned_alloc(alignment, size));
}

int wrapped_posix_memalign(void **block, size_t alignment, size_t size)
{
    int error = fails() ? ENOMEM : real_posix_memalign(block, alignment, size);
    held += error == 0;
    return error;
}

void *wrapped_reallocarray(void *old, size_t count, size_t size)
{
    if (fails())
        return NULL;
    return old ? real_reallocarray(old, count, size)
               : counted(real_reallocarray(NULL, count, size));
}

char *wrapped_strdup(const char *text)
{
    return fails() ? NULL : counted(real_strdup(text));
}

void wrapped_free(void *block)
{
    held -= block != NULL;
    real_free(block);
}

void *wrapped_mmap(void *place, size_t size, int rights, int flags, int fd, off_t offset)
{
    void *data = fails() ? MAP_FAILED : real_mmap(place, size, rights, flags, fd, offset);
    held += data != MAP_FAILED && !(flags & MAP_FIXED);
    return data;
}

int wrapped_munmap(void *data, size_t size)
{
    held--;
    return real_munmap(data, size);
}

void *wrapped_ppi_pool_take_within(struct ppi_pool *pool, uint64_t size, uint64_t room)
{
    if (fails())
        return NULL;
    is_in_pool = true;
    void *block = real_ppi_pool_take_within(pool, size, room);
    is_in_pool = false;
    return block;
}

void *wrapped_ppi_pool_take(struct ppi_pool *pool, uint64_t size)
{
    return wrapped_ppi_pool_take_within(pool, size, UINT64_MAX);
}
