/* What the scripted rail adds when it is like shm. Each use of a link shows whether it was freed.
 */
#include "tests/fuzz/frames.h"

enum { SHARED_FILE_SIZE = 2 * REGION_SIZE };

static void *map(struct ppi_link *link, uint64_t offset, size_t size, void **handle)
{
    (void)link;
    if (offset > SHARED_FILE_SIZE || size > SHARED_FILE_SIZE - offset)
        return NULL;
    /* Its place in a page is that of the offset. */
    *handle = allocate_exactly(offset % 8 + size);
    return (uint8_t *)*handle + offset % 8;
}

static void unmap(void *handle)
{
    free(handle);
}

static bool enter(struct ppi_link *link, uint32_t bars, uint64_t target)
{
    (void)bars, (void)target;
    return link->rail->local_memory == &local_memory_ops;
}

static bool has_left(struct ppi_link *link, uint32_t mark, const void *data, size_t size)
{
    look_at(data, size);
    return enter(link, mark, 0);
}

static bool is_copying(struct ppi_rail *rail, const void *data, size_t size)
{
    look_at(data, size);
    return rail->local_memory != &local_memory_ops;
}

static void await_copies(struct ppi_rail *rail)
{
    require(rail->local_memory == &local_memory_ops);
}

static void leave(struct ppi_link *link)
{
    require(link->rail->local_memory == &local_memory_ops);
}

static uint32_t fence(struct ppi_link *link)
{
    leave(link);
    return 0;
}

static bool copy(struct ppi_link *link, const struct ppi_transfer *transfer, bool is_write)
{
    (void)link, (void)is_write;
    look_at(transfer->local, transfer->size);
    return transfer->address != 0;
}

/* The program has no pp_alloc memory, so nothing is shared from this end. */
const struct ppi_local_memory_ops local_memory_ops = {
    NULL, map, unmap, enter, leave, copy, fence, has_left, is_copying, await_copies,
};
