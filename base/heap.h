/* The blocks that pp_alloc has given out. Every function is safe from any thread. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/pages.h"

struct ppi_block {
    struct ppi_span span;
    unsigned holders;     /* The program, and whoever else must keep the block mapped. */
    atomic_bool is_freed; /* The program has called pp_free. */
};

struct ppi_heap {
    pthread_mutex_t lock;
    struct ppi_pages pages;
    void *blocks;           /* A tsearch tree, by address. */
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

/* Returns the block that contains the whole range, or NULL. The block stays mapped until
 * ppi_heap_drop. */
struct ppi_block *ppi_heap_hold(struct ppi_heap *heap, const void *data, size_t size);
/* Accepts NULL. */
void ppi_heap_drop(struct ppi_heap *heap, struct ppi_block *block);
