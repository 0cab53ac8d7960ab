/* The blocks of memory that are known to stay mapped until the heap is told otherwise: those of
 * pp_alloc, the ranges under pp_pin, and the blocks that it has adopted from the lanes' pools.
 * Every function is safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/intervals.h"
#include "base/pages.h"

struct ppi_block {
    struct ppi_span span;
    unsigned holders;     /* The program, and whoever else must keep the block mapped. */
    atomic_bool is_freed; /* The block was freed or unpinned. */
    bool owns_pages;      /* The block is from pp_alloc. */
    uint64_t id;          /* No id is used twice. */
};

struct ppi_heap {
    pthread_mutex_t lock;
    struct ppi_pages pages;
    void *blocks; /* The blocks of pp_alloc: a tsearch tree, by address. */
    struct ppi_intervals pinned, adopted;
    atomic_bool has_adopted;
    uint64_t last_id;
    _Atomic uint64_t frees; /* Counts the frees, so that holders know when to check their blocks. */
};

/* A comparison for tsearch. Overlapping spans are equal, so a one-byte span finds its block. */
int ppi_compare_spans(const void *first, const void *second);

void ppi_heap_init(struct ppi_heap *heap);
void ppi_heap_free(struct ppi_heap *heap);
/* Sets the NUMA node of later allocations. */
void ppi_heap_prefer_node(struct ppi_heap *heap, int numa_node);

pp_status ppi_heap_allocate(struct ppi_heap *heap, size_t size, void **data);
/* Ends the program's hold on the block that starts at `data`. Returns false if there is none. */
bool ppi_heap_release(struct ppi_heap *heap, void *data);

/* Returns false if memory has run out. */
bool ppi_heap_pin(struct ppi_heap *heap, void *data, size_t size);
/* Both return false unless exactly this range is pinned. */
bool ppi_heap_is_pinned(struct ppi_heap *heap, const void *data, size_t size);
bool ppi_heap_unpin(struct ppi_heap *heap, const void *data, size_t size);

/* Adopts a pool's block, unless it is adopted already or memory has run out. */
void ppi_heap_adopt(struct ppi_heap *heap, void *data, size_t size);
/* A pool calls this before it frees any block. */
void ppi_heap_disown(struct ppi_heap *heap, const void *data);

/* Returns the block of pp_alloc that contains the whole range, or NULL. The block stays mapped
 * until ppi_heap_drop. */
struct ppi_block *ppi_heap_hold(struct ppi_heap *heap, const void *data, size_t size);
/* Like ppi_heap_hold, but also finds pinned and adopted blocks. A hold does not keep those blocks
 * mapped, so the holder must heed `is_freed`. */
struct ppi_block *ppi_heap_hold_any(struct ppi_heap *heap, const void *data, size_t size);
/* Accepts NULL. */
void ppi_heap_drop(struct ppi_heap *heap, struct ppi_block *block);
