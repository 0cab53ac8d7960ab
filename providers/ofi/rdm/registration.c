/* Registers memory that peers may read or write. The rail keeps a list of the registrations,
 * because it may have to close its endpoint before the core deregisters them. */
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"
#include "system/locked_memory.h"

/* Whole buffers get one of this many shares of the limit on locked memory, as on verbs. */
enum { SHARES = 8 };

struct record {
    struct ppi_list node;
    struct fid_mr *registration; /* NULL once the registration is revoked. */
};

pp_status ppi_rdm_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                           struct ppi_registration *made, struct ppi_error *error)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    struct record *record = malloc(sizeof *record);
    pp_status status = record ? ppi_rdm_open_endpoint(rail, error)
                              : ppi_out_of_memory_with(error, "a registration");
    if (status == PP_OK)
        status = ppi_ofi_register_remote(&rail->domain, data, size, rights, made, error);
    if (status != PP_OK) {
        free(record);
        return status;
    }
    record->registration = made->handle;
    made->handle = record;
    ppi_list_append(&rail->registrations, &record->node);
    return PP_OK;
}

static void end_registration(struct record *record)
{
    ppi_ofi_close_object(record->registration);
    record->registration = NULL;
    ppi_list_remove(&record->node);
}

void ppi_rdm_deregister(struct ppi_rail *base, struct ppi_registration *made)
{
    (void)base;
    end_registration(made->handle);
    free(made->handle);
}

void ppi_rdm_init_cache(struct ppi_rdm_rail *rail, const struct ppi_rail_config *config)
{
    uint64_t limit = UINT64_MAX;
    /* Only a provider with FI_MR_ALLOCATED pins pages. */
    if (rail->offer->domain_attr->mr_mode & FI_MR_ALLOCATED) {
        ppi_locked_memory_raise();
        limit = ppi_locked_memory_limit();
    }
    const uint64_t rails_in_process = ppi_max(config->device_count, 1) * config->settings->lanes;
    ppi_registration_cache_init(&rail->cache, &rail->domain, config->heap,
                                limit / SHARES / rails_in_process);
}

bool ppi_rdm_hold_buffer(struct ppi_rail *base, void *data, size_t size, struct ppi_hold *hold)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    return rail->domain.endpoint && ppi_registration_cache_hold(&rail->cache, data, size, hold);
}

void ppi_rdm_drop_buffer(struct ppi_rail *base, struct ppi_hold *hold)
{
    ppi_registration_cache_drop(&ppi_rdm_rail_of(base)->cache, hold);
}

void ppi_rdm_sweep_buffers(struct ppi_rail *base)
{
    ppi_registration_cache_sweep(&ppi_rdm_rail_of(base)->cache);
}

void ppi_rdm_revoke_registrations(struct ppi_rdm_rail *rail)
{
    ppi_registration_cache_revoke(&rail->cache);
    rail->rail.revocations++;
    PPI_EACH (struct record, record, &rail->registrations)
        end_registration(record);
}
