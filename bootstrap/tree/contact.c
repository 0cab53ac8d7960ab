/* Opens a rank's listening socket, and describes where the socket can be reached. */
#include "bootstrap/tree/contact.h"

#include <stdio.h>

#include "system/evidence.h"
#include "system/locality.h"
#include "system/net/socket.h"

struct ppi_boot_contact_text ppi_boot_contact_text(const struct ppi_boot_contact *contact)
{
    struct ppi_boot_contact_text out = {0};
    snprintf(out.who, sizeof out.who, "rank %u on %.*s", contact->rank, (int)sizeof contact->host,
             contact->host);
    for (size_t i = 0, at = 0; i < contact->address_count && i < PPI_CONTACT_ADDRESSES; i++) {
        union ppi_endpoint endpoint = ppi_endpoint_make(contact->addresses[i], contact->port);
        at += (size_t)snprintf(out.hosts + at, sizeof out.hosts - at, "%s%s", i > 0 ? "," : "",
                               ppi_endpoint_text(&endpoint).text);
    }
    return out;
}

void ppi_boot_contact_use_root_address(struct ppi_boot_contact *contact, struct ppi_ip root_address)
{
    if (contact->location != PPI_ON_ROOTS_HOST || ppi_ip_is_loopback(root_address) ||
        ppi_ip_is_link_local(root_address))
        return;
    size_t at = 0;
    while (at < contact->address_count && at < PPI_CONTACT_ADDRESSES - 1 &&
           !ppi_ip_equal(contact->addresses[at], root_address))
        at++;
    if (at == contact->address_count)
        contact->address_count++;
    memmove(contact->addresses + 1, contact->addresses, at * sizeof root_address);
    contact->addresses[0] = root_address;
}

static pp_status list_addresses(struct ppi_ip preferred, struct ppi_boot_contact *contact)
{
    struct ppi_interfaces interfaces;
    pp_status status = ppi_interfaces_list(&interfaces, ppi_thread_error());
    if (status != PP_OK)
        return status;
    ppi_sort_by_evidence(&interfaces, NULL);
    if (ppi_interfaces_have(&interfaces, preferred))
        contact->addresses[contact->address_count++] = preferred;
    for (size_t i = 0; i < interfaces.count && contact->address_count < PPI_CONTACT_ADDRESSES; i++)
        if (!ppi_ip_equal(interfaces.list[i].ip, preferred))
            contact->addresses[contact->address_count++] = interfaces.list[i].ip;
    ppi_interfaces_free(&interfaces);
    return PP_OK;
}

pp_status ppi_boot_contact_open(const struct ppi_settings *settings, int rank,
                                struct ppi_ip preferred, bool loopback_only, int *listener,
                                struct ppi_boot_contact *contact)
{
    const struct ppi_locality here = ppi_locality_here();
    *contact = (struct ppi_boot_contact){.rank = (uint32_t)rank,
                                         .host_id = ppi_scatter(here.kernel ^ here.network)};
    snprintf(contact->host, sizeof contact->host, "%.*s", (int)sizeof contact->host - 1,
             ppi_host_name().text);
    pp_status status = loopback_only ? PP_OK : list_addresses(preferred, contact);
    if (status != PP_OK)
        return status;
    if (contact->address_count == 0)
        contact->addresses[contact->address_count++] = preferred;
    return ppi_listen(loopback_only ? &preferred : NULL, settings->port_range, listener,
                      &contact->port);
}
