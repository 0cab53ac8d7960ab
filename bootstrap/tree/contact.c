/* Opens a rank's listener, and says where that is. */
#include "bootstrap/tree/contact.h"

#include <stdio.h>

#include "system/locality.h"
#include "system/net/socket.h"

struct ppi_boot_contact_text ppi_boot_contact_text(const struct ppi_boot_contact *listing)
{
    struct ppi_boot_contact_text out = {0};
    snprintf(out.who, sizeof out.who, "rank %u on %.*s", listing->rank, (int)sizeof listing->host,
             listing->host);
    for (size_t i = 0, at = 0; i < listing->address_count && i < PPI_CONTACT_ADDRESSES; i++) {
        union ppi_endpoint endpoint = ppi_endpoint_make(listing->addresses[i], listing->port);
        at += (size_t)snprintf(out.hosts + at, sizeof out.hosts - at, "%s%s", i > 0 ? "," : "",
                               ppi_endpoint_text(&endpoint).text);
    }
    return out;
}

static pp_status list_addresses(struct ppi_ip near, struct ppi_boot_contact *listing)
{
    struct ppi_interfaces interfaces;
    pp_status status = ppi_interfaces_list(&interfaces, ppi_thread_error());
    if (status != PP_OK)
        return status;
    if (ppi_interfaces_have(&interfaces, near))
        listing->addresses[listing->address_count++] = near;
    for (size_t i = 0; i < interfaces.count && listing->address_count < PPI_CONTACT_ADDRESSES; i++)
        if (!ppi_ip_equal(interfaces.list[i].ip, near))
            listing->addresses[listing->address_count++] = interfaces.list[i].ip;
    ppi_interfaces_free(&interfaces);
    return PP_OK;
}

pp_status ppi_boot_contact_open(const struct ppi_settings *settings, int rank, struct ppi_ip near,
                                bool loopback_only, int *listener, struct ppi_boot_contact *listing)
{
    *listing = (struct ppi_boot_contact){.rank = (uint32_t)rank};
    snprintf(listing->host, sizeof listing->host, "%.*s", (int)sizeof listing->host - 1,
             ppi_host_name().text);
    pp_status status = loopback_only ? PP_OK : list_addresses(near, listing);
    if (status != PP_OK)
        return status;
    if (listing->address_count == 0)
        listing->addresses[listing->address_count++] = near;
    return ppi_listen(loopback_only ? &near : NULL, settings->port_range, listener, &listing->port);
}
