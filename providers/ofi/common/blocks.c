/* Registers a block when a transfer first uses it. Later ones find it without the heap's lock. */
#include "providers/ofi/common/blocks.h"

#include <search.h>
#include <stdlib.h>

#include "providers/ofi/common/memory.h"

struct held {
    struct ppi_list node;
    struct ppi_span span; /* What the tree holds. */
    struct ppi_block *block;
    struct fid_mr *registration; /* NULL if that failed. */
};

void ppi_ofi_blocks_init(struct ppi_ofi_blocks *blocks, struct ppi_ofi_domain *domain,
                         struct ppi_heap *heap, uint64_t room)
{
    *blocks = (struct ppi_ofi_blocks){.domain = domain, .heap = heap, .room = room};
    ppi_list_init(&blocks->list);
}

static void let_go(struct ppi_ofi_blocks *blocks, struct held *held)
{
    tdelete(&held->span, &blocks->tree, ppi_compare_spans);
    ppi_list_remove(&held->node);
    ppi_ofi_close_object(held->registration);
    blocks->room += held->registration ? held->span.size : 0;
    ppi_heap_drop(blocks->heap, held->block);
    free(held);
}

void ppi_ofi_blocks_free(struct ppi_ofi_blocks *blocks)
{
    while (blocks->tree)
        let_go(blocks, ppi_list_first(&blocks->list));
}

static struct held *hold(struct ppi_ofi_blocks *blocks, const void *data, size_t size)
{
    struct ppi_block *block = ppi_heap_hold(blocks->heap, data, size);
    struct held *held = block ? malloc(sizeof *held) : NULL;
    if (held)
        *held = (struct held){.span = block->span, .block = block};
    if (!held || !tsearch(&held->span, &blocks->tree, ppi_compare_spans)) {
        free(held);
        ppi_heap_drop(blocks->heap, block);
        return NULL;
    }
    ppi_list_append(&blocks->list, &held->node);
    if (held->span.size <= blocks->room &&
        ppi_ofi_register(blocks->domain, held->span.data, held->span.size, FI_READ | FI_WRITE,
                         &held->registration) == 0)
        blocks->room -= held->span.size;
    return held;
}

void *ppi_ofi_blocks_describe(struct ppi_ofi_blocks *blocks, const void *data, size_t size)
{
    const struct ppi_span sought = {.data = (uint8_t *)data, .size = 1};
    struct ppi_span **found = tfind(&sought, &blocks->tree, ppi_compare_spans);
    const struct held *held =
        found ? PPI_OWNER(*found, struct held, span) : hold(blocks, data, size);
    if (!held || !held->registration ||
        size > held->span.size - (size_t)(sought.data - held->span.data))
        return NULL;
    return fi_mr_desc(held->registration);
}

void ppi_ofi_blocks_sweep(struct ppi_ofi_blocks *blocks)
{
    if (!blocks->tree || blocks->frees == blocks->heap->frees)
        return;
    blocks->frees = blocks->heap->frees;
    PPI_EACH (struct held, held, &blocks->list)
        if (held->block->is_freed)
            let_go(blocks, held);
}
