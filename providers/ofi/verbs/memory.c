/* Decides how the device accesses local memory: through an existing registration, through one that
 * is made for the transfer, or through staging buffers. Staging always works, whatever the limit on
 * locked memory. */
#include <sys/mman.h>

#include "base/error.h"
#include "providers/ofi/verbs/verbs.h"
#include "system/locked_memory.h"

enum {
    STAGING_SLAB = 16,
    MOST_EXTRA_RECEIVES = 32 * PPI_MIB / PPI_VERBS_BUFFER,
    /* Registering takes tens of microseconds, in which this much can be copied. */
    MOST_STAGED = 64 * PPI_KIB,
    /* The limit on locked memory is split in this many shares. One each goes to receive buffers,
     * staging buffers, the completion queue, whole buffers and a stripe, and the rest is spare. */
    SHARES = 8,
};

/* Registering the whole address space from 0 is how verbs asks for implicit on-demand paging. The
 * device then faults pages in as it touches them, because libfabric has no call to prefetch
 * them. */
static void register_whole_process(struct ppi_verbs_rail *rail,
                                   const struct ppi_rail_config *config)
{
    const char *why = "it has no on-demand paging";
    if (config->device->has_odp) {
        if (ppi_ofi_register(&rail->ofi.domain, NULL, SIZE_MAX,
                             FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE,
                             &rail->whole_process) == 0)
            return;
        why = "libfabric refused (if the program starts it first, set FI_VERBS_USE_ODP=1)";
    }
    if (config->lane == 0)
        ppi_log(config->log, PP_LOG_WARN,
                "host_odp=on has no effect on %s: %s; each buffer is registered instead",
                config->device->name, why);
}

/* The byte lies in a page of its own, so a peer reads nothing of the program's, and a child of fork
 * misses nothing. */
static pp_status register_flush_target(struct ppi_verbs_rail *rail)
{
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page == MAP_FAILED)
        return ppi_out_of_memory("a rail");
    rail->flush_page = page;
    return ppi_ofi_register_remote(&rail->ofi.domain, page, 1, PP_READ,
                                   &rail->ofi.rail.flush_target, ppi_thread_error());
}

pp_status ppi_verbs_open_memory(struct ppi_verbs_rail *rail, const struct ppi_rail_config *config)
{
    struct ppi_ofi_domain *domain = &rail->ofi.domain;
    domain->registrations = &rail->ofi.rail.registrations;
    const uint64_t rails_in_process = config->device_count * config->settings->lanes;
    rail->locked_share = ppi_locked_memory_limit() / SHARES / rails_in_process;
    rail->extra_staging = rail->locked_share / PPI_VERBS_BUFFER;
    rail->extra_receives = ppi_min(rail->extra_staging, MOST_EXTRA_RECEIVES);
    rail->ofi.rail.max_stripe =
        ppi_min(rail->ofi.rail.max_stripe, ppi_round_up(rail->locked_share + 1, PPI_VERBS_BUFFER));
    if (config->settings->host_odp && !config->is_service)
        register_whole_process(rail, config);

    ppi_registration_cache_init(&rail->cache, domain, config->heap, rail->locked_share);
    rail->cache.most_copied = MOST_STAGED;
    ppi_ofi_buffers_init(&rail->receive_buffers, domain, PPI_VERBS_BUFFER, config->numa_node);
    ppi_ofi_buffers_init(&rail->staging_buffers, domain, PPI_VERBS_BUFFER, config->numa_node);
    /* The first link's receives are allocated now, so that a limit that is far too low fails at
     * once. */
    size_t count = STAGING_SLAB;
    int result = ppi_ofi_buffers_add(&rail->staging_buffers, count);
    if (result == 0)
        result = ppi_ofi_buffers_add(&rail->receive_buffers, count = PPI_VERBS_FIRST_RECEIVES);
    return result == 0 ? register_flush_target(rail)
                       : ppi_ofi_fail_to_register(domain, count * PPI_VERBS_BUFFER, result,
                                                  ppi_thread_error());
}

void ppi_verbs_close_memory(struct ppi_verbs_rail *rail)
{
    ppi_ofi_buffers_free(&rail->receive_buffers);
    ppi_ofi_buffers_free(&rail->staging_buffers);
    ppi_registration_cache_revoke(&rail->cache);
    ppi_ofi_close_object(rail->whole_process);
    ppi_ofi_close_object(rail->ofi.rail.flush_target.handle);
    if (rail->flush_page)
        munmap(rail->flush_page, 1);
}

struct ppi_ofi_buffer *ppi_verbs_take_staging(struct ppi_verbs_rail *rail)
{
    struct ppi_ofi_buffers *pool = &rail->staging_buffers;
    if (PPI_UNLIKELY(ppi_list_is_empty(&pool->spare)) && rail->extra_staging >= STAGING_SLAB) {
        /* A failure lowers the allowance too, or every waiting frame would try again. */
        rail->extra_staging = ppi_ofi_buffers_add(pool, STAGING_SLAB) == 0
                                  ? rail->extra_staging - STAGING_SLAB
                                  : rail->extra_staging / 2;
    }
    return ppi_ofi_buffer_take(pool);
}

void *ppi_verbs_local_descriptor(struct ppi_verbs_rail *rail, const struct ppi_transfer *transfer,
                                 bool is_read, struct fid_mr **registration)
{
    if (transfer->size <= PPI_VERBS_BUFFER)
        return NULL;
    if (rail->whole_process)
        return fi_mr_desc(rail->whole_process);
    if (transfer->descriptor)
        return transfer->descriptor;
    if (transfer->size <= MOST_STAGED ||
        ppi_ofi_register(&rail->ofi.domain, transfer->local, transfer->size,
                         is_read ? FI_READ : FI_WRITE, registration) != 0)
        return NULL;
    return fi_mr_desc(*registration);
}

bool ppi_verbs_hold_buffer(struct ppi_rail *base, void *data, size_t size, struct ppi_hold *hold)
{
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(base);
    return !rail->whole_process && (hold->use == PPI_LANDING || size > PPI_VERBS_BUFFER) &&
           ppi_registration_cache_hold(&rail->cache, data, size, hold);
}

void ppi_verbs_drop_buffer(struct ppi_rail *base, struct ppi_hold *hold)
{
    ppi_registration_cache_drop(&ppi_verbs_rail_of(base)->cache, hold);
}

void ppi_verbs_sweep_buffers(struct ppi_rail *base)
{
    ppi_registration_cache_sweep(&ppi_verbs_rail_of(base)->cache);
}

pp_status ppi_verbs_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                             struct ppi_registration *registration, struct ppi_error *error)
{
    struct ppi_verbs_rail *rail = ppi_verbs_rail_of(base);
    if (!rail->whole_process)
        return ppi_ofi_register_remote(&rail->ofi.domain, data, size, rights, registration, error);
    *registration =
        (struct ppi_registration){(uintptr_t)data, fi_mr_key(rail->whole_process), NULL};
    return PP_OK;
}
