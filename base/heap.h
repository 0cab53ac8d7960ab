/* The blocks that pp_alloc gave out. All of it is safe from any thread. */
#ifndef PPI_HEAP_H
#define PPI_HEAP_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

#include "base/pages.h"

struct ppi_block {
    struct ppi_span span;
    unsigned holders;     /* The program, and whoever else must keep it mapped. */
    atomic_bool is_freed; /* By the program. */
};

struct ppi_heap {
    pthread_mutex_t lock;
    struct ppi_pages pages;
    void *blocks;           /* A tsearch tree, by address. */
    _Atomic uint64_t frees; /* Tells holders when to look at their blocks. */
};

/* For tsearch. Spans that overlap are equal, so a byte finds its block. */
int ppi_compare_spans(const void *first, const void *second);

void ppi_heap_init(struct ppi_heap *heap);
void ppi_heap_free(struct ppi_heap *heap);
/* For later allocations. */
void ppi_heap_prefer_node(struct ppi_heap *heap, int numa_node);

pp_status ppi_heap_allocate(struct ppi_heap *heap, size_t size, void **data);
/* Ends the program's hold on a block. Returns false if no block that it holds starts at `data`. */
bool ppi_heap_release(struct ppi_heap *heap, void *data);

/* The block that all of a range lies in, or NULL. It stays mapped until it is dropped. */
struct ppi_block *ppi_heap_hold(struct ppi_heap *heap, const void *data, size_t size);
/* Accepts NULL. */
void ppi_heap_drop(struct ppi_heap *heap, struct ppi_block *block);

#endif
