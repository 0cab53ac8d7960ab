/* Buffers of one size for frames, registered if the domain needs that. */
#ifndef PPI_OFI_BUFFERS_H
#define PPI_OFI_BUFFERS_H

#include "base/list.h"
#include "providers/ofi/common/domain.h"

struct ppi_ofi_buffer {
    struct ppi_list node;
    struct ppi_ofi_buffers *pool;
    uint8_t *bytes;
    void *descriptor;
};

struct ppi_ofi_buffers {
    struct ppi_ofi_domain *domain;
    size_t size; /* A multiple of a cache line. */
    int numa_node;
    struct ppi_list spare;
    struct ppi_ofi_slab *slabs;
};

/* It starts with none. `numa_node` is where they should lie, or -1. */
void ppi_ofi_buffers_init(struct ppi_ofi_buffers *pool, struct ppi_ofi_domain *domain, size_t size,
                          int numa_node);
/* Adds so many spare ones, or returns the error of ppi_ofi_register. */
int ppi_ofi_buffers_add(struct ppi_ofi_buffers *pool, size_t count);
/* Ahead of freeing them, where memory is bound to an endpoint that is about to be closed. */
void ppi_ofi_buffers_deregister(struct ppi_ofi_buffers *pool);
/* None may still be posted. Harmless for a pool that is only zeroed. */
void ppi_ofi_buffers_free(struct ppi_ofi_buffers *pool);

/* NULL if none is spare. */
static inline struct ppi_ofi_buffer *ppi_ofi_buffer_take(struct ppi_ofi_buffers *pool)
{
    return ppi_list_pop(&pool->spare);
}

/* To the front, because it is likely still in the cache. */
static inline void ppi_ofi_buffer_give(struct ppi_ofi_buffer *buffer)
{
    ppi_list_prepend(&buffer->pool->spare, &buffer->node);
}

#endif
