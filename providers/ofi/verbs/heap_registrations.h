/* A domain's registrations of the blocks that pp_alloc gave out, for the local side of transfers.
 * Unlike any other memory, a block cannot be unmapped while it is held, so these can be kept. */
#ifndef PPI_HEAP_REGISTRATIONS_H
#define PPI_HEAP_REGISTRATIONS_H

#include "base/heap.h"
#include "base/list.h"
#include "providers/ofi/common/domain.h"

struct ppi_heap_registrations {
    struct ppi_ofi_domain *domain;
    struct ppi_heap *heap;
    void *tree; /* By address. */
    struct ppi_list list;
    uint64_t room;  /* How many more bytes may stay registered. */
    uint64_t frees; /* The heap's count, at the last sweep. */
};

void ppi_heap_registrations_init(struct ppi_heap_registrations *cache,
                                 struct ppi_ofi_domain *domain, struct ppi_heap *heap,
                                 uint64_t room);
/* Harmless for one that is only zeroed. */
void ppi_heap_registrations_free(struct ppi_heap_registrations *cache);

/* A descriptor, or NULL if the range is not within a block, or that cannot be registered. */
void *ppi_heap_registrations_describe(struct ppi_heap_registrations *cache, const void *data,
                                      size_t size);
/* Lets go of those that the program has freed. Cheap if there are none. */
void ppi_heap_registrations_sweep(struct ppi_heap_registrations *cache);

#endif
