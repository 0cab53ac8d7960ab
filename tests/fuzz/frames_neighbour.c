/* What the scripted rail adds when it is like shm. Each use of a link shows whether it was freed.
 */
#include "tests/fuzz/frames.h"

enum { SHARED_FILE_SIZE = 2 * REGION_SIZE };

static void *map(struct ppi_link *link, uint64_t offset, size_t size)
{
    (void)link;
    const bool is_within = offset <= SHARED_FILE_SIZE && size <= SHARED_FILE_SIZE - offset;
    /* Its place in a page is that of the offset. */
    return is_within ? (uint8_t *)allocate_exactly(offset % 8 + size) + offset % 8 : NULL;
}

static void unmap(void *data, size_t size)
{
    look_at(data, size);
    free((uint8_t *)data - (uintptr_t)data % 8);
}

static bool is_open(struct ppi_link *link, uint32_t bars)
{
    (void)bars;
    return link->rail->neighbourly == &neighbour;
}

static void leave(struct ppi_link *link)
{
    require(link->rail->neighbourly == &neighbour);
}

static uint32_t bar(struct ppi_link *link)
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
const struct ppi_neighbourly_ops neighbour = {NULL, map, unmap, is_open, leave, copy, bar, is_open};
