/* Finds and opens a domain, and turns libfabric's errors into messages. */
#include "providers/ofi/common/domain.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "providers/ofi/common/leaks.h"
#include "system/locked_memory.h"

/* Hints can silently select a layered provider, so compare the name that comes back. */
struct fi_info *ppi_ofi_find_info(const struct ppi_libfabric *library, struct fi_info *hints,
                                  const char *provider, const char *source)
{
    struct fi_info *list = NULL, *found = NULL;
    uint64_t flags = source ? FI_SOURCE | FI_NUMERICHOST : 0;
    hints->fabric_attr->prov_name = (char *)provider;
    if (library->getinfo(PPI_OFI_VERSION, source, NULL, flags, hints, &list) == 0) {
        for (const struct fi_info *info = list; info && !found; info = info->next)
            if (strcmp(info->fabric_attr->prov_name, provider) == 0)
                found = library->dupinfo(info);
        library->freeinfo(list);
    }
    hints->fabric_attr->prov_name = NULL;
    return found;
}

/* By default, cxi's keys are slow to make, are reused at once, and go on working after fi_close.
 * fi_cxi(7) gives these options for short-lived registrations, and they hold for one domain only.
 * The commands are from fi_cxi_ext.h, which is installed only with that provider. A cxi that
 * refuses an option still works with its default. */
static void make_cxi_keys_revocable(const struct ppi_ofi_domain *domain)
{
    enum {
        CXI_OPTIONS = -(0xccc << 16),
        SET_MR_MATCH_EVENTS = CXI_OPTIONS + 3,
        SET_OPTIMIZED_MRS = CXI_OPTIONS + 5,
        SET_PROV_KEY_CACHE = CXI_OPTIONS + 7,
    };
    struct fid *handle = &domain->handle->fid;
    fi_control(handle, SET_MR_MATCH_EVENTS, &(bool){true});
    fi_control(handle, SET_OPTIMIZED_MRS, &(bool){false});
    fi_control(handle, SET_PROV_KEY_CACHE, &(bool){false});
}

pp_status ppi_ofi_domain_open(struct ppi_ofi_domain *domain, struct ppi_error *error)
{
    /* A provider that pins pages also pins its own. efa fails for good if it cannot pin its
     * receives. */
    if (domain->info->domain_attr->mr_mode & FI_MR_ALLOCATED)
        ppi_locked_memory_raise();
    /* Each domain gets its own fabric, because reading an event queue drives every domain of a
     * fabric. */
    int result = domain->library.fabric(domain->info->fabric_attr, &domain->fabric, NULL);
    if (result == 0)
        result = fi_domain(domain->fabric, domain->info, &domain->handle, NULL);
    if (result == 0 && strstr(domain->info->fabric_attr->prov_name, "cxi"))
        make_cxi_keys_revocable(domain);
    return ppi_ofi_check_with(error, domain, result, "open its device");
}

void ppi_ofi_close_object(void *object)
{
    /* Each of libfabric's objects begins with its fid. */
    if (object)
        fi_close(object);
}

int ppi_ofi_try_wait(const struct ppi_ofi_domain *domain, struct fid *queue)
{
    ppi_ofi_pause_leak_check();
    const int result = fi_trywait(domain->fabric, &queue, 1);
    ppi_ofi_resume_leak_check();
    return result;
}

void ppi_ofi_domain_close(struct ppi_ofi_domain *domain)
{
    if (!domain->is_held_open) {
        ppi_ofi_close_object(domain->handle);
        ppi_ofi_close_object(domain->fabric);
    }
    if (domain->info)
        domain->library.freeinfo(domain->info);
}

struct ppi_errno_text ppi_ofi_error_text(const struct ppi_ofi_domain *domain, int error)
{
    error = abs(error);
    /* Only a provider with FI_MR_ALLOCATED pins pages, and so can hit the limit on locked memory.
     * The kernel returns EPERM if that limit is 0. */
    bool pins = domain->info && (domain->info->domain_attr->mr_mode & FI_MR_ALLOCATED);
    bool may_be_limit = pins && (error == FI_ENOMEM || error == FI_EPERM);
    struct ppi_errno_text out;
    snprintf(out.text, sizeof out.text, "%s",
             error < FI_ERRNO_OFFSET ? ppi_errno_text(error).text
                                     : domain->library.strerror(error));
    size_t used = strlen(out.text);
    snprintf(out.text + used, sizeof out.text - used, "%s",
             may_be_limit ? ppi_locked_memory_advice().text : "");
    return out;
}

pp_status ppi_ofi_check_with(struct ppi_error *error, const struct ppi_ofi_domain *domain,
                             int result, const char *what)
{
    if (result == 0)
        return PP_OK;
    return ppi_fail_with(error, PP_ERR_PROVIDER, "libfabric's %s provider cannot %s: %s",
                         domain->info->fabric_attr->prov_name, what,
                         ppi_ofi_error_text(domain, result).text);
}
