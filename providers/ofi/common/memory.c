/* Registers memory, with no registration cache. A cached key would outlive its region, would open
 * more memory than was asked for, and would still name the old pages after munmap. */
#include "providers/ofi/common/memory.h"

#include "system/locked_memory.h"

/* libfabric's cache stays on, for the rest of the process. This flag makes verbs bypass the cache,
 * as libfabric's own rxm does, and rxm passes the flag on. efa caches no explicit registration, and
 * domain.c turns off cxi's cache of keys. */
#define VERBS_BYPASS_CACHE (UINT64_C(1) << 60)

static int bind_to_endpoint(const struct ppi_ofi_domain *domain, struct fid_mr *registration)
{
    int result = fi_mr_bind(registration, &domain->endpoint->fid, 0);
    if (result == 0)
        result = fi_mr_enable(registration);
    if (result != 0)
        fi_close(&registration->fid);
    return result;
}

int ppi_ofi_register(struct ppi_ofi_domain *domain, const void *data, size_t size, uint64_t access,
                     struct fid_mr **registration)
{
    const struct fi_info *info = domain->info;
    uint64_t flags = strstr(info->fabric_attr->prov_name, "verbs") ? VERBS_BYPASS_CACHE : 0;
    struct fid_mr *made;
    int result;
    /* A random key may hit one that is in use. */
    do {
        uint64_t key;
        if (!ppi_random_word(&domain->keys, &key))
            return -FI_EIO;
        result = fi_mr_reg(domain->handle, data, size, access, 0,
                           domain->has_long_keys ? key : (uint32_t)key, flags, &made, NULL);
    } while ((result == -FI_ENOKEY && !(info->domain_attr->mr_mode & FI_MR_PROV_KEY)) ||
             (result == -FI_ENOMEM && ppi_locked_memory_raise()));
    if (result == 0 && (info->domain_attr->mr_mode & FI_MR_ENDPOINT))
        result = bind_to_endpoint(domain, made);
    if (result == 0)
        *registration = made;
    if (result == 0 && domain->registrations)
        ++*domain->registrations;
    return result;
}

pp_status ppi_ofi_fail_to_register(const struct ppi_ofi_domain *domain, size_t size, int result,
                                   struct ppi_error *error)
{
    return ppi_fail_with(error, PP_ERR_PROVIDER, "cannot register %zu bytes with %s: %s", size,
                         domain->info->domain_attr->name, ppi_ofi_error_text(domain, result).text);
}

pp_status ppi_ofi_register_remote(struct ppi_ofi_domain *domain, void *data, size_t size,
                                  unsigned rights, struct ppi_registration *made,
                                  struct ppi_error *error)
{
    uint64_t access =
        (rights & PP_READ ? FI_REMOTE_READ : 0) | (rights & PP_WRITE ? FI_REMOTE_WRITE : 0);
    struct fid_mr *registration;
    int result = ppi_ofi_register(domain, data, size, access, &registration);
    if (result != 0)
        return ppi_ofi_fail_to_register(domain, size, result, error);
    *made = (struct ppi_registration){ppi_ofi_remote_address(domain, data), fi_mr_key(registration),
                                      registration};
    return PP_OK;
}

void ppi_ofi_deregister(struct ppi_rail *rail, struct ppi_registration *made)
{
    (void)rail;
    ppi_ofi_close_object(made->handle);
}
