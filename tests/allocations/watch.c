/* Adds mappings and the pool to what tests/allocator sees. */
#include "tests/allocations/watch.h"

#include <dirent.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/pool.h"
#include "system/net/socket.h"
#include "tests/allocator/allocator.h"
#include "tests/wrap.h"

WRAP(mmap);
WRAP(munmap);
WRAP(ppi_pool_take);
WRAP(ppi_pool_take_within);

enum { MOST_BLOCKS = 1024 };

static void *_Atomic blocks[MOST_BLOCKS];
static long failing_number, first_descriptors;
static bool counts_sockets;
static atomic_long allocations, held;
/* The pool's own allocation is the one that was counted already. */
static _Thread_local bool is_in_pool;

static bool refuses(void)
{
    return !is_in_pool && ++allocations == failing_number;
}

static bool replace(void *old, void *new)
{
    for (size_t i = 0; i < MOST_BLOCKS; i++)
        if (blocks[i] == old && atomic_compare_exchange_strong(&blocks[i], &(void *){old}, new))
            return true;
    return false;
}

/* An address in an fi_info is ours to allocate, and libfabric's to free. */
static void took(void *block, size_t size)
{
    if (size == sizeof(union ppi_endpoint))
        return;
    if (!replace(NULL, block))
        abort();
    held++;
}

static void gives(void *block)
{
    held -= replace(block, NULL);
}

void *wrapped_mmap(void *place, size_t size, int rights, int flags, int fd, off_t offset)
{
    if (refuses()) {
        errno = ENOMEM;
        return MAP_FAILED;
    }
    void *data = real_mmap(place, size, rights, flags, fd, offset);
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
    if (refuses())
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

static long count_descriptors(void)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        abort();
    long count = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat file;
        count += counts_sockets || fstatat(dirfd(folder), entry->d_name, &file, 0) != 0 ||
                 !S_ISSOCK(file.st_mode);
    }
    closedir(folder);
    return count;
}

void watch_begin(long failing, bool with_sockets)
{
    counts_sockets = with_sockets;
    failing_number = failing;
    allocations = held = 0;
    first_descriptors = count_descriptors();
    allocator_watch = (struct allocator_watch){refuses, took, gives};
}

bool watch_has_injected(void)
{
    return failing_number > 0 && allocations >= failing_number;
}

long watch_memory_held(void)
{
    return held;
}

long watch_descriptors_held(void)
{
    return count_descriptors() - first_descriptors;
}
