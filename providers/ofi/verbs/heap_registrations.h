/* A cache of registrations of the blocks that pp_alloc gave out, for the local side of transfers.
 * Unlike other memory, a block cannot be unmapped while we hold it, so caching is safe. */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "providers/ofi/common/domain.h"

struct ppi_heap_registrations {
    struct ppi_ofi_domain *domain;
    struct ppi_heap *heap;
    void *tree; /* A tsearch tree of the entries, by address. */
    struct ppi_list list;
    uint64_t room;  /* How many more bytes may stay registered. */
    uint64_t frees; /* The heap's count of frees at the last sweep. */
};

void ppi_heap_registrations_init(struct ppi_heap_registrations *cache,
                                 struct ppi_ofi_domain *domain, struct ppi_heap *heap,
                                 uint64_t room);
/* Does nothing to a zeroed cache. */
void ppi_heap_registrations_free(struct ppi_heap_registrations *cache);

/* Returns a local descriptor, or NULL if the range is not within one block or the block cannot be
 * registered. */
void *ppi_heap_registrations_describe(struct ppi_heap_registrations *cache, const void *data,
                                      size_t size);
/* Releases the blocks that the program has freed. It is cheap if there are none. */
void ppi_heap_registrations_sweep(struct ppi_heap_registrations *cache);
