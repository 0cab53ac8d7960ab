/* One libfabric provider on one device, whatever kind of endpoint is opened there. */
#ifndef PPI_OFI_DOMAIN_H
#define PPI_OFI_DOMAIN_H

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "base/error.h"
#include "providers/ofi/common/library.h"
#include "system/descriptors.h"

#define PPI_OFI_VERSION FI_VERSION(1, 17)

/* It starts out zeroed. Its owner loads `library` and finds `info` before opening it. */
struct ppi_ofi_domain {
    struct ppi_libfabric library;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *handle;

    struct fid_ep *endpoint; /* The owner's, under FI_MR_ENDPOINT: memory is bound to it. */
    uint32_t last_key;
    uint64_t key_mask; /* Where keys have 64 bits, the owner's secret that is mixed into each. */
    bool is_held_open; /* By an endpoint that cannot be closed. */
};

/* The first that the provider of exactly that name offers, or NULL. `source` is a numeric address
 * to listen on, or NULL. */
struct fi_info *ppi_ofi_find_info(const struct ppi_libfabric *library, struct fi_info *hints,
                                  const char *provider, const char *source);

pp_status ppi_ofi_domain_open(struct ppi_ofi_domain *domain, struct ppi_error *error);
/* Also after a failure. All that was opened or registered on it must be closed. */
void ppi_ofi_domain_close(struct ppi_ofi_domain *domain);

/* Any of libfabric's objects, or NULL. */
void ppi_ofi_close_object(void *object);
/* Calls fi_trywait for one queue, and returns the result. */
int ppi_ofi_try_wait(const struct ppi_ofi_domain *domain, struct fid *queue);

/* `error` is one of libfabric's, of either sign. The text names a limit that may be the cause. */
struct ppi_errno_text ppi_ofi_error_text(const struct ppi_ofi_domain *domain, int error);
/* PP_OK if `result` is 0. Otherwise the sentence says that the provider cannot do `what`. */
pp_status ppi_ofi_check_with(struct ppi_error *error, const struct ppi_ofi_domain *domain,
                             int result, const char *what);
#define ppi_ofi_check(...) ppi_ofi_check_with(ppi_thread_error(), __VA_ARGS__)

#endif
