/* Maps a peer's memfd of pp_alloc memory in aligned windows, which the peer's regions share.
 *
 * Linux allows a process 65,530 mappings by default, and malloc and new threads need some too. So
 * one mapping for each region would run out. */
#include <stdlib.h>

#include "base/heap.h"
#include "providers/shm/shm.h"
#include "system/descriptors.h"
#include "system/releaser.h"

/* Beyond MOST_MAPPINGS in the process, a region is accessed as if it were not from pp_alloc. */
enum { WINDOW = 16 * PPI_MIB, MOST_MAPPINGS = 8192 };

/* A mapping of one or more consecutive windows. */
struct ppi_shm_mapping {
    struct ppi_entry entry;
    struct ppi_shm_link *link; /* NULL once the link is closed and the span is unmapped. */
    struct ppi_span span;
    size_t holders;
};

static atomic_uint mapping_count;

static bool is_in_their_file(struct ppi_shm_link *link, uint64_t offset, size_t size)
{
    /* The peer sent the memfd before the frame that refers to it, so it is in the socket by now. */
    if (link->their_file < 0)
        ppi_descriptors_reserve(1);
    while (link->their_file < 0 && ppi_shm_receive_wake_up(link))
        continue;
    uint64_t end;
    if (link->their_file < 0 || __builtin_add_overflow(offset, size, &end))
        return false;
    /* The file only grows, so the cached size is a lower bound. */
    if (end > link->their_file_size)
        link->their_file_size = ppi_memfd_size(link->their_file);
    return end <= link->their_file_size;
}

static void unmap_span(struct ppi_shm_mapping *mapping)
{
    struct ppi_shm_link *link = mapping->link;
    ppi_table_remove(&link->mappings, &mapping->entry);
    if (mapping->span.data)
        ppi_release(&ppi_shm_rail_of(link->link.rail)->heap->pages.releaser,
                    &(struct ppi_release){PPI_RELEASE_MAPPING, .span = mapping->span});
    mapping_count--;
    mapping->link = NULL;
    if (mapping->holders == 0)
        free(mapping);
}

static struct ppi_shm_mapping *add(struct ppi_shm_link *link, uint64_t key, struct ppi_span span)
{
    struct ppi_shm_mapping *mapping = ppi_table_add_new(&link->mappings, key, sizeof *mapping);
    if (!mapping)
        return NULL;
    mapping->link = link;
    mapping->span = span;
    if (++mapping_count <= MOST_MAPPINGS)
        mapping->span.data = ppi_memfd_map_part(link->their_file, span.offset, span.size);
    if (mapping->span.data)
        return mapping;
    unmap_span(mapping);
    return NULL;
}

void *ppi_shm_map(struct ppi_link *base, uint64_t offset, size_t size, void **handle)
{
    struct ppi_shm_link *link = ppi_shm_link_of(base);
    if (!is_in_their_file(link, offset, size))
        return NULL;
    const uint64_t first = offset / WINDOW, count = (offset + size + WINDOW - 1) / WINDOW - first;
    const uint64_t key = first + count * (UINT64_MAX / WINDOW + 1);
    struct ppi_shm_mapping *mapping = ppi_table_find(&link->mappings, key);
    if (!mapping)
        mapping = add(link, key, (struct ppi_span){NULL, count * WINDOW, first * WINDOW});
    if (!mapping || mapping->span.size != count * WINDOW)
        return NULL;
    if (link->idle_mapping == mapping)
        link->idle_mapping = NULL;
    mapping->holders++;
    *handle = mapping;
    return mapping->span.data + offset % WINDOW;
}

void ppi_shm_unmap(void *handle)
{
    struct ppi_shm_mapping *mapping = handle;
    struct ppi_shm_link *link = mapping->link;
    if (--mapping->holders > 0)
        return;
    if (!link) {
        free(mapping);
        return;
    }
    /* Keep the mapping, because the next region probably lies in the same window. */
    if (link->idle_mapping)
        unmap_span(link->idle_mapping);
    link->idle_mapping = mapping;
}

void ppi_shm_unmap_all(struct ppi_shm_link *link)
{
    for (void *mapping; (mapping = ppi_table_drain(&link->mappings));)
        unmap_span(mapping);
    link->idle_mapping = NULL;
}
