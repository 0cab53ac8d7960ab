/* A lane's spare memory, by size, so that steady traffic neither allocates nor faults pages in. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ppi_heap;
struct ppi_pages;

enum { PPI_POOL_BINS = 8 * 58 };

struct ppi_pool {
    struct ppi_spare *spares[PPI_POOL_BINS];
    uint64_t small_bytes, large_bytes; /* The totals of the spare blocks. */
    uint64_t large_limit;
    uint64_t freed_bytes;     /* In blocks no longer than a frame, since malloc was last trimmed. */
    bool pads_to_cache_lines; /* With several lanes, small blocks take whole cache lines. */
    /* NULL, or the system's way to put new blocks on NUMA node `node`. */
    void (*place)(void *block, size_t size, int node);
    int node;
    /* NULL, or the system's way to free a large block without holding up the caller. */
    void (*free_large)(struct ppi_pages *pages, void *block, size_t size);
    struct ppi_pages *pages;
    struct ppi_heap *heap; /* NULL, or the heap that may adopt the blocks. */
};

/* Returns the size that is really allocated for a block of `size` bytes. */
uint64_t ppi_pool_rounded(uint64_t size);

/* Returns NULL if memory has run out. The block is later given back or discarded, with its size. */
void *ppi_pool_take(struct ppi_pool *pool, uint64_t size);
/* Like ppi_pool_take, but before it allocates, it frees large spares down to `room` bytes. */
void *ppi_pool_take_within(struct ppi_pool *pool, uint64_t size, uint64_t room);
/* Accepts NULL. */
void ppi_pool_give(struct ppi_pool *pool, void *block, uint64_t size);
/* Frees a block instead of keeping it. Safe from any thread, and accepts NULL. */
void ppi_pool_discard(const struct ppi_pool *pool, void *block, uint64_t size);

/* Frees the spare blocks that are no longer than a frame. If they and those freed before are many,
 * has malloc give its free pages back to the system. */
void ppi_pool_trim(struct ppi_pool *pool);
void ppi_pool_empty(struct ppi_pool *pool);
