/* A libfabric fabric and domain: one provider on one device, for any type of endpoint. */
#pragma once

#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "base/error.h"
#include "providers/ofi/common/library.h"
#include "system/descriptors.h"
#include "system/random.h"

#define PPI_OFI_VERSION FI_VERSION(1, 17)

/* The owner zeroes this, loads `library` and sets `info` before it opens the domain. */
struct ppi_ofi_domain {
    struct ppi_libfabric library;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *handle;

    /* The endpoint that registrations are bound to under FI_MR_ENDPOINT. The owner sets it. */
    struct fid_ep *endpoint;
    _Atomic uint64_t *registrations; /* NULL, or where to count them. The owner sets it. */
    /* Where we choose the keys, they are random, so that a key tells nothing of any other. They
     * have 32 bits, which every provider accepts, unless the owner sets `has_long_keys`. */
    struct ppi_random_words keys;
    bool has_long_keys;
    bool is_held_open; /* An endpoint could not be closed, so the domain cannot be closed either. */
};

/* Returns the first fi_info of the provider with exactly that name, or NULL. `source` is a numeric
 * address to listen on, or NULL. */
struct fi_info *ppi_ofi_find_info(const struct ppi_libfabric *library, struct fi_info *hints,
                                  const char *provider, const char *source);

pp_status ppi_ofi_domain_open(struct ppi_ofi_domain *domain, struct ppi_error *error);
/* May also follow a failed open. Everything that was opened or registered on the domain must be
 * closed first. */
void ppi_ofi_domain_close(struct ppi_ofi_domain *domain);

/* Closes any libfabric object. Does nothing for NULL. */
void ppi_ofi_close_object(void *object);
/* Calls fi_trywait for one queue, and returns the result. */
int ppi_ofi_try_wait(const struct ppi_ofi_domain *domain, struct fid *queue);

/* Describes a libfabric error of either sign. The text names a limit that may be the cause. */
struct ppi_errno_text ppi_ofi_error_text(const struct ppi_ofi_domain *domain, int error);
/* Returns PP_OK if libfabric's `result` is 0. Otherwise the error message says that the provider
 * cannot do `what`. The short form, for opening a rail, sets the thread's last error. */
pp_status ppi_ofi_check_with(struct ppi_error *error, const struct ppi_ofi_domain *domain,
                             int result, const char *what);
#define ppi_ofi_check(...) ppi_ofi_check_with(ppi_thread_error(), __VA_ARGS__)
