/* Registers a block when a transfer first uses it. Later transfers find the registration without
 * taking the heap's lock. */
#include "providers/ofi/verbs/heap_registrations.h"

#include <search.h>
#include <stdlib.h>

#include "providers/ofi/common/memory.h"

struct held {
    struct ppi_list node;
    struct ppi_span span; /* The key in the tree. */
    struct ppi_block *block;
    struct fid_mr *registration; /* NULL if the block could not be registered. */
};

void ppi_heap_registrations_init(struct ppi_heap_registrations *cache,
                                 struct ppi_ofi_domain *domain, struct ppi_heap *heap,
                                 uint64_t room)
{
    *cache = (struct ppi_heap_registrations){.domain = domain, .heap = heap, .room = room};
    ppi_list_init(&cache->list);
}

static void release_entry(struct ppi_heap_registrations *cache, struct held *held)
{
    tdelete(&held->span, &cache->tree, ppi_compare_spans);
    ppi_list_remove(&held->node);
    ppi_ofi_close_object(held->registration);
    cache->room += held->registration ? held->span.size : 0;
    ppi_heap_drop(cache->heap, held->block);
    free(held);
}

void ppi_heap_registrations_free(struct ppi_heap_registrations *cache)
{
    while (cache->tree)
        release_entry(cache, ppi_list_first(&cache->list));
}

static struct held *hold(struct ppi_heap_registrations *cache, const void *data, size_t size)
{
    struct ppi_block *block = ppi_heap_hold(cache->heap, data, size);
    struct held *held = block ? malloc(sizeof *held) : NULL;
    if (held)
        *held = (struct held){.span = block->span, .block = block};
    if (!held || !tsearch(&held->span, &cache->tree, ppi_compare_spans)) {
        free(held);
        ppi_heap_drop(cache->heap, block);
        return NULL;
    }
    ppi_list_append(&cache->list, &held->node);
    if (held->span.size <= cache->room &&
        ppi_ofi_register(cache->domain, held->span.data, held->span.size, FI_READ | FI_WRITE,
                         &held->registration) == 0)
        cache->room -= held->span.size;
    return held;
}

void *ppi_heap_registrations_describe(struct ppi_heap_registrations *cache, const void *data,
                                      size_t size)
{
    const struct ppi_span sought = {.data = (uint8_t *)data, .size = 1};
    struct ppi_span **found = tfind(&sought, &cache->tree, ppi_compare_spans);
    const struct held *held =
        found ? PPI_OWNER(*found, struct held, span) : hold(cache, data, size);
    if (!held || !held->registration ||
        size > held->span.size - (size_t)(sought.data - held->span.data))
        return NULL;
    return fi_mr_desc(held->registration);
}

void ppi_heap_registrations_sweep(struct ppi_heap_registrations *cache)
{
    if (!cache->tree || cache->frees == cache->heap->frees)
        return;
    cache->frees = cache->heap->frees;
    PPI_EACH (struct held, held, &cache->list)
        if (held->block->is_freed)
            release_entry(cache, held);
}
