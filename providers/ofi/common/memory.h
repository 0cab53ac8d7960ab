/* Registers memory with a domain, in whichever way its mr_mode asks. */
#ifndef PPI_OFI_MEMORY_H
#define PPI_OFI_MEMORY_H

#include "core/interfaces/provider.h"
#include "providers/ofi/common/domain.h"

/* What to offer in the hints. A provider leaves out those that it does not need. */
#define PPI_OFI_MR_MODES \
    (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT)

/* Whether the local side of a send, receive, read or write must be registered too. */
static inline bool ppi_ofi_needs_descriptors(const struct ppi_ofi_domain *domain)
{
    return domain->info->domain_attr->mr_mode & FI_MR_LOCAL;
}

/* `access` is libfabric's, and so is the error that it returns. Close the registration before the
 * memory is unmapped, and before the domain's endpoint is closed. Its key dies with it. */
int ppi_ofi_register(struct ppi_ofi_domain *domain, const void *data, size_t size, uint64_t access,
                     struct fid_mr **registration);
/* The sentence for such an error. */
pp_status ppi_ofi_fail_to_register(const struct ppi_ofi_domain *domain, size_t size, int result,
                                   struct ppi_error *error);

/* As in struct ppi_rail_ops. The exposure's handle is the registration. */
pp_status ppi_ofi_register_remote(struct ppi_ofi_domain *domain, void *data, size_t size,
                                  unsigned rights, struct ppi_registration *made,
                                  struct ppi_error *error);
void ppi_ofi_deregister(struct ppi_rail *rail, struct ppi_registration *made);

#endif
