/* A rail's registrations of whole buffers, for `hold_buffer` of struct ppi_rail_ops.
 *
 * A registration is cached only if the buffer lies in a block of the heap, because the heap tells
 * when a block ends. Any other memory may be unmapped unnoticed, so its registration ends with its
 * transfer. Regions never use this cache, because pp_revoke must end a region's key. */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "base/table.h"
#include "core/interfaces/provider.h"
#include "providers/ofi/common/domain.h"

struct ppi_registration_cache {
    struct ppi_ofi_domain *domain;
    struct ppi_heap *heap;
    struct ppi_table cached;    /* By block and use. */
    struct ppi_list held, idle; /* `idle` begins with the least recently used entry. */
    uint64_t room;              /* How many more bytes may be registered. */
    uint64_t idle_bytes;
    uint64_t frees;    /* The heap's count of frees at the last sweep. */
    unsigned landings; /* How many holds are for a peer's writes. */
    /* The local side of a transfer up to this size is registered only in a block of the heap. */
    size_t most_copied;
};

void ppi_registration_cache_init(struct ppi_registration_cache *cache,
                                 struct ppi_ofi_domain *domain, struct ppi_heap *heap,
                                 uint64_t room);
/* Closes every registration. An entry that is held is freed by its last drop. The cache may be used
 * again. Does nothing to a zeroed cache. */
void ppi_registration_cache_revoke(struct ppi_registration_cache *cache);

/* These implement `hold_buffer`, `drop_buffer` and `sweep_buffers`. */
bool ppi_registration_cache_hold(struct ppi_registration_cache *cache, void *data, size_t size,
                                 struct ppi_hold *hold);
void ppi_registration_cache_drop(struct ppi_registration_cache *cache, struct ppi_hold *hold);
void ppi_registration_cache_sweep(struct ppi_registration_cache *cache);
