/* Memory that peers may write. The rail keeps a list, because it may have to close its endpoint
 * before the core lets go. */
#include <stdlib.h>

#include "base/error.h"
#include "providers/ofi/rdm/rdm.h"

struct exposed {
    struct ppi_list node;
    struct fid_mr *registration; /* NULL once it is revoked. */
};

pp_status ppi_rdm_register(struct ppi_rail *base, void *data, size_t size, unsigned rights,
                           struct ppi_registration *exposure)
{
    struct ppi_rdm_rail *rail = ppi_rdm_rail_of(base);
    struct exposed *exposed = malloc(sizeof *exposed);
    pp_status status = exposed ? ppi_rdm_open_endpoint(rail) : ppi_out_of_memory("a registration");
    if (status == PP_OK)
        status = ppi_ofi_register_remote(&rail->domain, data, size, rights, exposure);
    if (status != PP_OK) {
        free(exposed);
        return status;
    }
    exposed->registration = exposure->handle;
    exposure->handle = exposed;
    ppi_list_append(&rail->registrations, &exposed->node);
    return PP_OK;
}

static void end_registration(struct exposed *exposed)
{
    ppi_ofi_close_object(exposed->registration);
    exposed->registration = NULL;
    ppi_list_remove(&exposed->node);
}

void ppi_rdm_deregister(struct ppi_rail *base, struct ppi_registration *exposure)
{
    (void)base;
    end_registration(exposure->handle);
    free(exposure->handle);
}

void ppi_rdm_revoke_registrations(struct ppi_rdm_rail *rail)
{
    PPI_EACH (struct exposed, exposed, &rail->registrations)
        end_registration(exposed);
}
