/* Registers memory with a domain, in whichever way the domain's mr_mode requires. */
#pragma once

#include "core/interfaces/provider.h"
#include "providers/ofi/common/domain.h"

/* The modes to offer in the hints. A provider clears the modes that it does not need. */
#define PPI_OFI_MR_MODES \
    (FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT)

/* Whether the local side of a send, receive, read or write must be registered too. */
static inline bool ppi_ofi_needs_descriptors(const struct ppi_ofi_domain *domain)
{
    return domain->info->domain_attr->mr_mode & FI_MR_LOCAL;
}

/* The remote address of a registration's first byte is a pointer, or else the offset 0. */
static inline uint64_t ppi_ofi_remote_address(const struct ppi_ofi_domain *domain, const void *data)
{
    return domain->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)data : 0;
}

/* Takes libfabric's `access` flags, and returns 0 or libfabric's error. Close the registration
 * before the memory is unmapped, and before the domain's endpoint is closed. Closing it revokes its
 * key. */
int ppi_ofi_register(struct ppi_ofi_domain *domain, const void *data, size_t size, uint64_t access,
                     struct fid_mr **registration);
/* Sets the error message for a `result` of ppi_ofi_register, and returns the status. */
pp_status ppi_ofi_fail_to_register(const struct ppi_ofi_domain *domain, size_t size, int result,
                                   struct ppi_error *error);

/* These implement `register_memory` and `deregister_memory` of struct ppi_rail_ops. The handle is
 * libfabric's registration. */
pp_status ppi_ofi_register_remote(struct ppi_ofi_domain *domain, void *data, size_t size,
                                  unsigned rights, struct ppi_registration *made,
                                  struct ppi_error *error);
void ppi_ofi_deregister(struct ppi_rail *rail, struct ppi_registration *made);
