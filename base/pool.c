/* Segregated free lists, with eight size classes to each doubling. */
#include "base/pool.h"

#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/bytes.h"
#include "base/heap.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(block, size) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(block, size) ((void)0)
#endif

enum {
    SMALLEST = 64,
    LARGE = 128 * PPI_KIB,
    /* A block this large has pages of its own, because it may stay registered with a device, and
     * registered pages may be missing in a child of fork. */
    PAGE_ALIGNED = 64 * PPI_KIB,
    SMALL_LIMIT = 16 * PPI_MIB,
    SMALL_PURGE_THRESHOLD = 2 * PPI_MIB,
    WORTH_TRIMMING = 4 * PPI_MIB,
    SLOW_TO_FREE = 8 * PPI_MIB,
    PAGE = 4 * PPI_KIB,
    HUGE_PAGE = 2 * PPI_MIB,
};
#define LARGEST (UINT64_C(1) << 62)

struct ppi_spare {
    struct ppi_spare *next;
};

static unsigned bin_of(uint64_t size)
{
    if (size <= SMALLEST)
        return 0;
    unsigned step = 60 - (unsigned)__builtin_clzll(size - 1);
    return 8 * (step - 4) + (unsigned)((size - 1) >> step) + 1;
}

static uint64_t size_of(unsigned bin)
{
    return (uint64_t)(8 + bin % 8) << (3 + bin / 8);
}

uint64_t ppi_pool_rounded(uint64_t size)
{
    return size == 0 || size > LARGEST ? size : size_of(bin_of(size));
}

static uint64_t *total_for(struct ppi_pool *pool, uint64_t rounded)
{
    return rounded < LARGE ? &pool->small_bytes : &pool->large_bytes;
}

static void *pop(struct ppi_pool *pool, unsigned bin)
{
    struct ppi_spare *spare = pool->spares[bin];
    uint64_t rounded = size_of(bin);
    ASAN_UNPOISON_MEMORY_REGION(spare, rounded);
    pool->spares[bin] = spare->next;
    *total_for(pool, rounded) -= rounded;
    return spare;
}

void ppi_pool_discard(const struct ppi_pool *pool, void *block, uint64_t size)
{
    if (block && pool->heap)
        ppi_heap_disown(pool->heap, block);
    if (block && size >= SLOW_TO_FREE && pool->free_large)
        pool->free_large(pool->pages, block, size);
    else
        free(block);
}

static void free_bins_below(struct ppi_pool *pool, unsigned end)
{
    for (unsigned bin = 0; bin < end; bin++)
        for (; pool->spares[bin]; pool->freed_bytes += size_of(bin))
            ppi_pool_discard(pool, pop(pool, bin), 0); /* A size of 0 frees the block at once. */
}

static void *allocate(const struct ppi_pool *pool, uint64_t rounded)
{
    if (pool->pads_to_cache_lines && rounded < LARGE)
        rounded = ppi_round_up(rounded, PPI_CACHE_LINE);
    else if (rounded < PPI_KIB)
        return malloc(rounded);
    bool huge = rounded >= 2 * HUGE_PAGE;
    void *block;
    if (posix_memalign(&block,
                       huge                      ? HUGE_PAGE
                       : rounded >= PAGE_ALIGNED ? PAGE
                                                 : PPI_CACHE_LINE,
                       rounded))
        return NULL;
    /* Faulting small pages in costs several times the copy that fills them. A failure is
     * harmless. */
    if (huge)
        madvise(block, rounded, MADV_HUGEPAGE);
    if (pool->place && rounded >= PPI_KIB)
        pool->place(block, rounded, pool->node);
    return block;
}

void *ppi_pool_take_within(struct ppi_pool *pool, uint64_t size, uint64_t room)
{
    if (size > LARGEST)
        return NULL;
    unsigned bin = bin_of(size);
    if (pool->spares[bin])
        return pop(pool, bin);
    /* Traffic has moved on to another size, and without a purge memory use would be the sum of each
     * size's peak. All small spares go, since malloc can only coalesce neighbouring blocks. */
    if (pool->small_bytes > SMALL_PURGE_THRESHOLD)
        free_bins_below(pool, bin_of(LARGE));
    for (unsigned other = bin_of(LARGE); pool->large_bytes > room; other++)
        while (pool->spares[other] && pool->large_bytes > room)
            ppi_pool_discard(pool, pop(pool, other), size_of(other));
    return allocate(pool, size_of(bin));
}

void *ppi_pool_take(struct ppi_pool *pool, uint64_t size)
{
    return ppi_pool_take_within(pool, size, UINT64_MAX);
}

void ppi_pool_give(struct ppi_pool *pool, void *block, uint64_t size)
{
    if (!block)
        return;
    unsigned bin = bin_of(size);
    uint64_t rounded = size_of(bin);
    uint64_t *total = total_for(pool, rounded);
    if (*total + rounded > (rounded < LARGE ? SMALL_LIMIT : pool->large_limit)) {
        pool->freed_bytes += rounded <= LARGE ? rounded : 0;
        ppi_pool_discard(pool, block, rounded);
        return;
    }
    struct ppi_spare *spare = block;
    spare->next = pool->spares[bin];
    pool->spares[bin] = spare;
    *total += rounded;
    /* The link stays readable, or the leak checker would not follow it. */
    ASAN_POISON_MEMORY_REGION(spare + 1, rounded - sizeof *spare);
}

void ppi_pool_trim(struct ppi_pool *pool)
{
    free_bins_below(pool, bin_of(LARGE) + 1);
    if (pool->freed_bytes < WORTH_TRIMMING)
        return;
    /* malloc keeps the pages of freed blocks, unless they happen to end its heap. */
    malloc_trim(0);
    pool->freed_bytes = 0;
}

void ppi_pool_empty(struct ppi_pool *pool)
{
    free_bins_below(pool, PPI_POOL_BINS);
}
