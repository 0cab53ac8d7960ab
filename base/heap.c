/* Finds blocks by address, and counts the holders of each. */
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

static void free_set(struct ppi_intervals *set)
{
    for (size_t i = 0; i < set->count; i++)
        free(set->items[i].value);
    free(set->items);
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
    free_set(&heap->pinned);
    free_set(&heap->adopted);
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

struct ppi_block *ppi_heap_hold_any(struct ppi_heap *heap, const void *data, size_t size)
{
    struct ppi_block *block = ppi_heap_hold(heap, data, size);
    if (block)
        return block;
    pthread_mutex_lock(&heap->lock);
    const struct ppi_interval *item = ppi_intervals_around(&heap->adopted, data, size);
    if (!item)
        item = ppi_intervals_around(&heap->pinned, data, size);
    if (item) {
        block = item->value;
        block->holders++;
    }
    pthread_mutex_unlock(&heap->lock);
    return block;
}

void ppi_heap_drop(struct ppi_heap *heap, struct ppi_block *block)
{
    if (!block)
        return;
    pthread_mutex_lock(&heap->lock);
    if (--block->holders == 0 && block->owns_pages)
        discard(heap, block);
    else if (block->holders == 0)
        free(block);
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
        *block = (struct ppi_block){span, .holders = 1, .owns_pages = true, .id = ++heap->last_id};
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

/* ---- Blocks whose memory is not the heap's ---- */

static bool add_to(struct ppi_heap *heap, struct ppi_intervals *set, void *data, size_t size)
{
    struct ppi_block *block = malloc(sizeof *block);
    if (!block || !ppi_intervals_add(set, data, size, block)) {
        free(block);
        return false;
    }
    *block = (struct ppi_block){{data, size, PPI_PRIVATE}, .holders = 1, .id = ++heap->last_id};
    return true;
}

/* Returns false if `item` is NULL. */
static bool remove_from(struct ppi_heap *heap, struct ppi_intervals *set, struct ppi_interval *item)
{
    if (!item)
        return false;
    struct ppi_block *block = item->value;
    ppi_intervals_remove(set, item);
    block->is_freed = true;
    heap->frees++;
    if (--block->holders == 0)
        free(block);
    return true;
}

bool ppi_heap_pin(struct ppi_heap *heap, void *data, size_t size)
{
    pthread_mutex_lock(&heap->lock);
    const bool is_added = add_to(heap, &heap->pinned, data, size);
    pthread_mutex_unlock(&heap->lock);
    return is_added;
}

bool ppi_heap_is_pinned(struct ppi_heap *heap, const void *data, size_t size)
{
    pthread_mutex_lock(&heap->lock);
    const bool is_pinned = ppi_intervals_find(&heap->pinned, data, size) != NULL;
    pthread_mutex_unlock(&heap->lock);
    return is_pinned;
}

bool ppi_heap_unpin(struct ppi_heap *heap, const void *data, size_t size)
{
    pthread_mutex_lock(&heap->lock);
    const bool was_pinned =
        remove_from(heap, &heap->pinned, ppi_intervals_find(&heap->pinned, data, size));
    pthread_mutex_unlock(&heap->lock);
    return was_pinned;
}

void ppi_heap_adopt(struct ppi_heap *heap, void *data, size_t size)
{
    pthread_mutex_lock(&heap->lock);
    if (!ppi_intervals_around(&heap->adopted, data, 1) && add_to(heap, &heap->adopted, data, size))
        heap->has_adopted = true;
    pthread_mutex_unlock(&heap->lock);
}

void ppi_heap_disown(struct ppi_heap *heap, const void *data)
{
    if (!heap->has_adopted)
        return;
    pthread_mutex_lock(&heap->lock);
    remove_from(heap, &heap->adopted, ppi_intervals_around(&heap->adopted, data, 1));
    pthread_mutex_unlock(&heap->lock);
}
