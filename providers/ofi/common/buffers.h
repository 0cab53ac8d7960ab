/* A pool of frame buffers of one size, which are registered if the domain requires that. */
#pragma once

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

/* The pool starts empty. `numa_node` is where the buffers should be placed, or -1. */
void ppi_ofi_buffers_init(struct ppi_ofi_buffers *pool, struct ppi_ofi_domain *domain, size_t size,
                          int numa_node);
/* Adds `count` spare buffers. Returns 0 or libfabric's error. */
int ppi_ofi_buffers_add(struct ppi_ofi_buffers *pool, size_t count);
/* Closes the registrations early, for a domain that binds them to an endpoint that is about to
 * close. */
void ppi_ofi_buffers_deregister(struct ppi_ofi_buffers *pool);
/* No buffer may still be posted. Does nothing to a zeroed pool. */
void ppi_ofi_buffers_free(struct ppi_ofi_buffers *pool);

/* Returns NULL if no buffer is spare. */
static inline struct ppi_ofi_buffer *ppi_ofi_buffer_take(struct ppi_ofi_buffers *pool)
{
    return ppi_list_pop(&pool->spare);
}

/* The buffer is the next to be taken, because it is probably still in the cache. */
static inline void ppi_ofi_buffer_give(struct ppi_ofi_buffer *buffer)
{
    ppi_list_prepend(&buffer->pool->spare, &buffer->node);
}
