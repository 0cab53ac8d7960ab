/* Presents the lab's interfaces fab0, fab1 and so on as the NICs of the providers `efa` and `cxi`.
 * As in those providers' source, an offer has no IP address, and its domain is named after the
 * device: "rdmap0s0-rdm" or "cxi0". */
#include <stdio.h>

#include "objects.h"

static void rename_domain(struct fi_info *info, const char *name)
{
    free(info->domain_attr->name);
    info->domain_attr->name = strdup(name);
}

int strict_present_nics(struct fi_info **offers, const char *provider)
{
    for (struct fi_info **place = offers, *offer; (offer = *place);) {
        const char *interface = offer->domain_attr->name;
        if (strncmp(interface, "fab", 3) != 0 || offer->addr_format != FI_SOCKADDR_IN) {
            *place = offer->next;
            offer->next = NULL;
            fi_freeinfo(offer);
            continue;
        }
        char name[32];
        snprintf(name, sizeof name, strcmp(provider, "efa") == 0 ? "rdmap%cs0-rdm" : "cxi%c",
                 interface[3]);
        rename_domain(offer, name);
        free(offer->fabric_attr->prov_name);
        offer->fabric_attr->prov_name = strdup(provider);
        offer->addr_format = FI_ADDR_EFA;
        place = &offer->next;
    }
    return *offers ? 0 : -FI_ENODATA;
}

void strict_restore_interface(struct fi_info *info)
{
    if (info->addr_format != FI_ADDR_EFA)
        return;
    const char name[] = {'f', 'a', 'b', *strpbrk(info->domain_attr->name, "0123456789"), '\0'};
    rename_domain(info, name);
    info->addr_format = FI_SOCKADDR_IN;
}
