/* Registers a whole block when a transfer first uses it, and evicts the least recently used
 * registrations when locked memory is short. */
#include "providers/ofi/common/registration_cache.h"

#include <stdlib.h>

#include "providers/ofi/common/memory.h"

struct entry {
    struct ppi_entry entry;
    struct ppi_list node;
    struct ppi_block *block; /* NULL unless the entry is cached. */
    pp_chunk memory;
    struct fid_mr *registration; /* NULL once the registration is revoked. */
    unsigned holds;
};

/* Each use includes the rights of the uses before it. Only a landing gets a remote right. */
static const uint64_t access_for[] = {
    [PPI_SOURCE] = FI_WRITE,
    [PPI_SINK] = FI_WRITE | FI_READ,
    [PPI_LANDING] = FI_WRITE | FI_READ | FI_REMOTE_WRITE,
};

static uint64_t key_of(const struct ppi_block *block, unsigned use)
{
    return block->id * (PPI_LANDING + 1) + use;
}

void ppi_registration_cache_init(struct ppi_registration_cache *cache,
                                 struct ppi_ofi_domain *domain, struct ppi_heap *heap,
                                 uint64_t room)
{
    *cache = (struct ppi_registration_cache){.domain = domain, .heap = heap, .room = room};
    PPI_INIT_LISTS(&cache->held, &cache->idle);
}

static void deregister(struct ppi_registration_cache *cache, struct entry *entry)
{
    if (!entry->registration)
        return;
    ppi_ofi_close_object(entry->registration);
    cache->room += entry->memory.size;
    ppi_list_remove(&entry->node);
    if (entry->block)
        ppi_table_remove(&cache->cached, &entry->entry);
    ppi_heap_drop(cache->heap, entry->block);
    entry->registration = NULL;
    entry->block = NULL;
}

static void evict(struct ppi_registration_cache *cache, struct entry *idle)
{
    assert(idle->holds == 0);
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): an evicted entry has left the list.
    cache->idle_bytes -= idle->memory.size;
    deregister(cache, idle);
    free(idle);
}

void ppi_registration_cache_revoke(struct ppi_registration_cache *cache)
{
    if (!cache->domain)
        return;
    PPI_EACH_BY (struct entry, entry, &cache->held, node)
        deregister(cache, entry);
    PPI_EACH_BY (struct entry, entry, &cache->idle, node)
        evict(cache, entry);
    ppi_table_free(&cache->cached);
    cache->cached = (struct ppi_table){0};
}

/* Returns a new entry that is held and not cached, or NULL. */
static struct entry *add(struct ppi_registration_cache *cache, pp_chunk memory, unsigned use)
{
    if (memory.size > cache->room + cache->idle_bytes)
        return NULL;
    while (memory.size > cache->room)
        evict(cache, PPI_OWNER(cache->idle.next, struct entry, node));
    struct entry *entry = calloc(1, sizeof *entry);
    if (!entry || ppi_ofi_register(cache->domain, memory.data, memory.size, access_for[use],
                                   &entry->registration) != 0) {
        free(entry);
        return NULL;
    }
    entry->memory = memory;
    entry->holds = 1;
    cache->room -= memory.size;
    ppi_list_append(&cache->held, &entry->node);
    return entry;
}

static struct entry *hold_cached(struct ppi_registration_cache *cache,
                                 const struct ppi_block *block, unsigned use)
{
    struct entry *entry = NULL;
    for (; !entry && use <= PPI_LANDING; use++)
        entry = ppi_table_find(&cache->cached, key_of(block, use));
    if (entry && entry->holds++ == 0) {
        cache->idle_bytes -= entry->memory.size;
        ppi_list_move(&cache->held, &entry->node);
    }
    return entry;
}

/* Takes over the caller's hold on the block. */
static struct entry *hold_block(struct ppi_registration_cache *cache, struct ppi_block *block,
                                unsigned use)
{
    struct entry *entry = hold_cached(cache, block, use);
    if (!entry) {
        const pp_chunk memory = {block->span.data, block->span.size};
        /* A source is registered as a sink too, unless its memory is read-only. */
        unsigned granted = use == PPI_SOURCE ? PPI_SINK : use;
        entry = add(cache, memory, granted);
        if (!entry && granted != use)
            entry = add(cache, memory, granted = use);
        if (entry)
            entry->entry.key = key_of(block, granted);
        if (entry && ppi_table_add(&cache->cached, &entry->entry)) {
            entry->block = block;
            return entry;
        }
    }
    ppi_heap_drop(cache->heap, block);
    return entry;
}

bool ppi_registration_cache_hold(struct ppi_registration_cache *cache, void *data, size_t size,
                                 struct ppi_hold *hold)
{
    const bool is_landing = hold->use == PPI_LANDING;
    /* A sink is registered even where it need not be, to learn whether it can be pinned. */
    if (hold->use == PPI_SOURCE && !ppi_ofi_needs_descriptors(cache->domain))
        return false;
    ppi_registration_cache_sweep(cache);
    struct ppi_block *block = ppi_heap_hold_any(cache->heap, data, size);
    struct entry *entry = block ? hold_block(cache, block, hold->use) : NULL;
    if (!entry && (is_landing || size > cache->most_copied))
        entry = add(cache, (pp_chunk){data, size}, hold->use);
    if (!entry)
        return false;
    const uint64_t offset = (uintptr_t)data - (uintptr_t)entry->memory.data;
    hold->registration = (struct ppi_registration){
        ppi_ofi_remote_address(cache->domain, entry->memory.data) + offset,
        fi_mr_key(entry->registration), entry};
    hold->descriptor = fi_mr_desc(entry->registration);
    cache->landings += is_landing;
    return true;
}

void ppi_registration_cache_drop(struct ppi_registration_cache *cache, struct ppi_hold *hold)
{
    struct entry *entry = hold->registration.handle;
    cache->landings -= hold->use == PPI_LANDING;
    if (--entry->holds > 0)
        return;
    if (entry->block && !entry->block->is_freed) {
        cache->idle_bytes += entry->memory.size;
        ppi_list_move(&cache->idle, &entry->node);
    } else {
        deregister(cache, entry);
        free(entry);
    }
}

void ppi_registration_cache_sweep(struct ppi_registration_cache *cache)
{
    if (cache->idle_bytes == 0 || cache->frees == cache->heap->frees)
        return;
    cache->frees = cache->heap->frees;
    PPI_EACH_BY (struct entry, entry, &cache->idle, node)
        if (entry->block->is_freed)
            evict(cache, entry);
}
