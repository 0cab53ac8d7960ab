/* Keeps the blocks of pp_alloc in a tree by address, and counts the holders of each. */
#include "base/heap.h"

#include <search.h>
#include <stdlib.h>

#include "base/error.h"

int ppi_compare_spans(const void *first, const void *second)
{
    const struct ppi_span *a = first, *b = second;
    uintptr_t from_a = (uintptr_t)a->data, from_b = (uintptr_t)b->data;
    return from_a < from_b ? -(from_b - from_a >= a->size) : from_a - from_b >= b->size;
}

static struct ppi_block *find(struct ppi_heap *heap, const void *byte)
{
    const struct ppi_span sought = {.data = (uint8_t *)byte, .size = 1};
    struct ppi_block **found = tfind(&sought, &heap->blocks, ppi_compare_spans);
    return found && !(*found)->is_freed ? *found : NULL;
}

static void discard(struct ppi_heap *heap, struct ppi_block *block)
{
    tdelete(block, &heap->blocks, ppi_compare_spans);
    heap->pages.ops->give(&heap->pages, &block->span);
    free(block);
}

void ppi_heap_init(struct ppi_heap *heap)
{
    pthread_mutex_init(&heap->lock, NULL);
    pthread_mutex_init(&heap->pages.releaser.lock, NULL);
    ppi_list_init(&heap->pages.releaser.queue);
}

void ppi_heap_free(struct ppi_heap *heap)
{
    /* A tsearch node begins with a pointer to its item. */
    while (heap->blocks)
        discard(heap, *(struct ppi_block **)heap->blocks);
    if (heap->pages.ops)
        heap->pages.ops->close(&heap->pages);
    pthread_mutex_destroy(&heap->pages.releaser.lock);
    pthread_mutex_destroy(&heap->lock);
}

void ppi_heap_prefer_node(struct ppi_heap *heap, int numa_node)
{
    pthread_mutex_lock(&heap->lock);
    heap->pages.numa_node = numa_node;
    pthread_mutex_unlock(&heap->lock);
}

struct ppi_block *ppi_heap_hold(struct ppi_heap *heap, const void *data, size_t size)
{
    pthread_mutex_lock(&heap->lock);
    struct ppi_block *block = find(heap, data);
    if (block && size <= block->span.size - (size_t)((const uint8_t *)data - block->span.data))
        block->holders++;
    else
        block = NULL;
    pthread_mutex_unlock(&heap->lock);
    return block;
}

void ppi_heap_drop(struct ppi_heap *heap, struct ppi_block *block)
{
    if (!block)
        return;
    pthread_mutex_lock(&heap->lock);
    if (--block->holders == 0)
        discard(heap, block);
    pthread_mutex_unlock(&heap->lock);
}

static pp_status add(struct ppi_heap *heap, size_t size, void **data)
{
    struct ppi_span span;
    pp_status status = heap->pages.ops->take(&heap->pages, size, &span);
    if (status != PP_OK)
        return status;
    struct ppi_block *block = malloc(sizeof *block);
    if (block)
        *block = (struct ppi_block){.span = span, .holders = 1};
    if (!block || !tsearch(block, &heap->blocks, ppi_compare_spans)) {
        free(block);
        heap->pages.ops->give(&heap->pages, &span);
        return ppi_out_of_memory("an allocation");
    }
    *data = span.data;
    return PP_OK;
}

pp_status ppi_heap_allocate(struct ppi_heap *heap, size_t size, void **data)
{
    pthread_mutex_lock(&heap->lock);
    pp_status status = add(heap, size, data);
    pthread_mutex_unlock(&heap->lock);
    return status;
}

bool ppi_heap_release(struct ppi_heap *heap, void *data)
{
    pthread_mutex_lock(&heap->lock);
    struct ppi_block *block = find(heap, data);
    bool is_ours = block && block->span.data == data;
    if (is_ours) {
        block->is_freed = true;
        heap->frees++;
    }
    pthread_mutex_unlock(&heap->lock);
    if (is_ours)
        ppi_heap_drop(heap, block);
    return is_ours;
}
