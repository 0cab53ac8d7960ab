/* Lists this host's IP addresses, and compares other hosts' addresses with them. */
#include "system/interfaces.h"

#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "system/descriptors.h"

/* This order is only a guess. It breaks ties in the evidence (evidence.h). */
enum preference { PLAIN_V4, PLAIN_V6, PRIVATE_TO_HOST, UNUSABLE };

struct ppi_address_text ppi_subnet_text(const struct ppi_interface *interface)
{
    struct ppi_address_text out;
    snprintf(out.text, sizeof out.text, "%.*s/%hhu", INET6_ADDRSTRLEN,
             ppi_ip_text(interface->ip).text,
             (unsigned char)(interface->prefix -
                             (ppi_ip_is_v4(interface->ip) ? PPI_IP_V4_OFFSET * 8 : 0)));
    return out;
}

bool ppi_subnet_has(const struct ppi_interface *subnet, struct ppi_ip ip)
{
    for (unsigned bit = 0; bit < subnet->prefix; bit++)
        if ((subnet->ip.bytes[bit / 8] ^ ip.bytes[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return ppi_ip_is_v4(subnet->ip) == ppi_ip_is_v4(ip);
}

static struct ppi_ip ip_of(const struct sockaddr *address)
{
    union ppi_endpoint endpoint = {.any = *address};
    memcpy(&endpoint, address, ppi_endpoint_size(&endpoint));
    return ppi_endpoint_ip(&endpoint);
}

bool ppi_is_container_bridge(const char *name)
{
    static const char *const prefixes[] = {"docker", "br-", "virbr", "podman", "lxcbr", "lxdbr"};
    for (size_t i = 0; i < sizeof prefixes / sizeof *prefixes; i++)
        if (strncmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

bool ppi_interface_of(const struct ifaddrs *entry, struct ppi_interface *interface)
{
    if (!entry->ifa_addr || !entry->ifa_netmask ||
        (entry->ifa_addr->sa_family != AF_INET && entry->ifa_addr->sa_family != AF_INET6))
        return false;
    *interface = (struct ppi_interface){.ip = ip_of(entry->ifa_addr)};
    snprintf(interface->name, sizeof interface->name, "%s", entry->ifa_name);
    /* An address may have a label, as in "eth0:1". */
    interface->name[strcspn(interface->name, ":")] = '\0';
    struct ppi_ip mask = ip_of(entry->ifa_netmask);
    size_t first = ppi_ip_is_v4(interface->ip) ? PPI_IP_V4_OFFSET : 0;
    interface->prefix = (unsigned)first * 8;
    for (size_t i = first; i < sizeof mask.bytes; i++)
        interface->prefix += (unsigned)__builtin_popcount(mask.bytes[i]);
    /* An IPv6 link-local address is useless without the other host's name for the link. */
    return !ppi_ip_is_link_local(interface->ip);
}

static enum preference preference_of(const struct ifaddrs *entry, struct ppi_interface *interface)
{
    if (!(entry->ifa_flags & IFF_UP) || !ppi_interface_of(entry, interface) ||
        ppi_ip_is_loopback(interface->ip))
        return UNUSABLE;
    if (ppi_is_container_bridge(entry->ifa_name) || !(entry->ifa_flags & IFF_RUNNING))
        return PRIVATE_TO_HOST;
    return ppi_ip_is_v4(interface->ip) ? PLAIN_V4 : PLAIN_V6;
}

pp_status ppi_interface_entries(struct ifaddrs **entries, struct ppi_error *error)
{
    while (getifaddrs(entries) != 0)
        if (!ppi_descriptors_raise(errno))
            return ppi_fail_with(error, PP_ERR_BOOTSTRAP,
                                 "cannot list this host's network interfaces: %s",
                                 ppi_errno_text(errno).text);
    return PP_OK;
}

pp_status ppi_interfaces_list(struct ppi_interfaces *interfaces, struct ppi_error *error)
{
    *interfaces = (struct ppi_interfaces){0};
    struct ifaddrs *entries;
    pp_status status = ppi_interface_entries(&entries, error);
    if (status != PP_OK)
        return status;

    size_t most = 1;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next) {
        most++;
        interfaces->has_link_local |= entry->ifa_addr && entry->ifa_addr->sa_family == AF_INET6 &&
                                      ppi_ip_is_link_local(ip_of(entry->ifa_addr));
    }
    interfaces->list = calloc(most, sizeof *interfaces->list);
    for (enum preference preference = PLAIN_V4; interfaces->list && preference < UNUSABLE;
         preference++)
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
            if (preference_of(entry, &interfaces->list[interfaces->count]) == preference)
                interfaces->count++;
    freeifaddrs(entries);
    return interfaces->list
               ? PP_OK
               : ppi_fail_with(error, PP_ERR_MEMORY, "out of memory for this host's addresses");
}

void ppi_interfaces_free(struct ppi_interfaces *interfaces)
{
    free(interfaces->list);
    *interfaces = (struct ppi_interfaces){0};
}

bool ppi_interfaces_have(const struct ppi_interfaces *interfaces, struct ppi_ip ip)
{
    for (size_t i = 0; i < interfaces->count; i++)
        if (ppi_ip_equal(interfaces->list[i].ip, ip))
            return true;
    return false;
}

bool ppi_interfaces_reach(const struct ppi_interfaces *ours, struct ppi_ip ip)
{
    for (size_t i = 0; i < ours->count; i++)
        if (ppi_subnet_has(&ours->list[i], ip))
            return true;
    return false;
}

size_t ppi_interfaces_candidates(const struct ppi_interfaces *ours, const struct ppi_ip *theirs,
                                 size_t count, uint16_t port, union ppi_endpoint *candidates)
{
    /* An address that this host has too, such as that of docker0, leads only back to this host. */
    size_t found = 0;
    for (int wants_on_link = 1; wants_on_link >= 0; wants_on_link--)
        for (size_t i = 0; i < count; i++)
            if (!ppi_interfaces_have(ours, theirs[i]) &&
                ppi_interfaces_reach(ours, theirs[i]) == wants_on_link)
                candidates[found++] = ppi_endpoint_make(theirs[i], port);
    /* If this host has all of the addresses, the listener is on this host. */
    if (found == 0)
        candidates[found++] = ppi_endpoint_make(count > 0 ? theirs[0] : ppi_ip_loopback(), port);
    return found;
}
