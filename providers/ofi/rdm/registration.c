/* Registers memory that peers may write. The rail keeps a list of the registrations, because it may
 * have to close its endpoint before the core deregisters them. */
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"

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

void ppi_rdm_revoke_registrations(struct ppi_rdm_rail *rail)
{
    PPI_EACH (struct record, record, &rail->registrations)
        end_registration(record);
}
