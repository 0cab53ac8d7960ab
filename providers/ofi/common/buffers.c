/* Allocates buffers in slabs, each with one registration. A slab stays until the pool is freed. */
#include "providers/ofi/common/buffers.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "providers/ofi/common/memory.h"
#include "system/numa.h"

struct ppi_ofi_slab {
    struct ppi_ofi_slab *next;
    struct fid_mr *registration;
    uint8_t *bytes;
    size_t size;
    struct ppi_ofi_buffer buffers[];
};

void ppi_ofi_buffers_init(struct ppi_ofi_buffers *pool, struct ppi_ofi_domain *domain, size_t size,
                          int numa_node)
{
    *pool = (struct ppi_ofi_buffers){.domain = domain, .size = size, .numa_node = numa_node};
    ppi_list_init(&pool->spare);
}

static void free_slab(struct ppi_ofi_slab *slab)
{
    ppi_ofi_close_object(slab->registration);
    if (slab->bytes != MAP_FAILED)
        munmap(slab->bytes, slab->size);
    free(slab);
}

int ppi_ofi_buffers_add(struct ppi_ofi_buffers *pool, size_t count)
{
    struct ppi_ofi_slab *slab = malloc(sizeof *slab + count * sizeof *slab->buffers);
    if (!slab)
        return -FI_ENOMEM;
    *slab = (struct ppi_ofi_slab){.next = pool->slabs, .size = count * pool->size};
    /* A slab has pages of its own, because NUMA placement and pinning work on whole pages. */
    slab->bytes =
        mmap(NULL, slab->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int result = slab->bytes == MAP_FAILED ? -FI_ENOMEM : 0;
    if (result == 0) {
        ppi_numa_place(slab->bytes, slab->size, pool->numa_node);
        /* A child has no use for the buffers, and must not make them copy-on-write. */
        madvise(slab->bytes, slab->size, MADV_DONTFORK);
    }
    if (result == 0 && ppi_ofi_needs_descriptors(pool->domain))
        result = ppi_ofi_register(pool->domain, slab->bytes, slab->size,
                                  FI_SEND | FI_RECV | FI_READ | FI_WRITE, &slab->registration);
    if (result != 0) {
        free_slab(slab);
        return result;
    }

    pool->slabs = slab;
    for (size_t i = 0; i < count; i++) {
        slab->buffers[i] = (struct ppi_ofi_buffer){
            .pool = pool,
            .bytes = slab->bytes + i * pool->size,
            .descriptor = slab->registration ? fi_mr_desc(slab->registration) : NULL,
        };
        ppi_list_append(&pool->spare, &slab->buffers[i].node);
    }
    return 0;
}

void ppi_ofi_buffers_deregister(struct ppi_ofi_buffers *pool)
{
    for (struct ppi_ofi_slab *slab = pool->slabs; slab; slab = slab->next) {
        ppi_ofi_close_object(slab->registration);
        slab->registration = NULL;
    }
}

void ppi_ofi_buffers_free(struct ppi_ofi_buffers *pool)
{
    for (struct ppi_ofi_slab *slab; (slab = pool->slabs);) {
        pool->slabs = slab->next;
        free_slab(slab);
    }
}
