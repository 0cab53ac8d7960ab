/* Lists this host's addresses, and converts between the forms that an address takes. */
#include "system/interfaces.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/error.h"
#include "system/descriptors.h"

enum { V4_OFFSET = 12 };

static const struct ppi_ip v4_prefix = {{[10] = 0xff, [11] = 0xff}};

/* Only an order in which to try them: what connects decides. */
enum promise { PLAIN_V4, PLAIN_V6, PRIVATE_TO_HOST, UNUSABLE };

struct ppi_ip ppi_ip_loopback(void)
{
    return (struct ppi_ip){{[10] = 0xff, 0xff, 127, 0, 0, 1}};
}

bool ppi_ip_equal(struct ppi_ip a, struct ppi_ip b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

bool ppi_ip_is_v4(struct ppi_ip ip)
{
    return memcmp(ip.bytes, v4_prefix.bytes, V4_OFFSET) == 0;
}

bool ppi_ip_is_loopback(struct ppi_ip ip)
{
    return ppi_ip_is_v4(ip) ? ip.bytes[V4_OFFSET] == 127
                            : ppi_ip_equal(ip, (struct ppi_ip){{[15] = 1}});
}

union ppi_endpoint ppi_endpoint_make(struct ppi_ip ip, uint16_t port)
{
    union ppi_endpoint endpoint;
    memset(&endpoint, 0, sizeof endpoint);
    if (ppi_ip_is_v4(ip)) {
        endpoint.v4.sin_family = AF_INET;
        endpoint.v4.sin_port = htons(port);
        memcpy(&endpoint.v4.sin_addr, ip.bytes + V4_OFFSET, sizeof endpoint.v4.sin_addr);
    } else {
        endpoint.v6.sin6_family = AF_INET6;
        endpoint.v6.sin6_port = htons(port);
        memcpy(&endpoint.v6.sin6_addr, ip.bytes, sizeof ip.bytes);
    }
    return endpoint;
}

struct ppi_ip ppi_endpoint_ip(const union ppi_endpoint *endpoint)
{
    struct ppi_ip ip = v4_prefix;
    if (endpoint->any.sa_family == AF_INET)
        memcpy(ip.bytes + V4_OFFSET, &endpoint->v4.sin_addr, sizeof endpoint->v4.sin_addr);
    else
        memcpy(ip.bytes, &endpoint->v6.sin6_addr, sizeof ip.bytes);
    return ip;
}

uint16_t ppi_endpoint_port(const union ppi_endpoint *endpoint)
{
    return ntohs(endpoint->any.sa_family == AF_INET ? endpoint->v4.sin_port
                                                    : endpoint->v6.sin6_port);
}

socklen_t ppi_endpoint_size(const union ppi_endpoint *endpoint)
{
    return endpoint->any.sa_family == AF_INET ? sizeof endpoint->v4 : sizeof endpoint->v6;
}

struct ppi_address_text ppi_ip_text(struct ppi_ip ip)
{
    struct ppi_address_text out;
    if (ppi_ip_is_v4(ip))
        inet_ntop(AF_INET, ip.bytes + V4_OFFSET, out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, ip.bytes, out.text, sizeof out.text);
    return out;
}

struct ppi_address_text ppi_endpoint_text(const union ppi_endpoint *endpoint)
{
    struct ppi_address_text out;
    struct ppi_ip ip = ppi_endpoint_ip(endpoint);
    snprintf(out.text, sizeof out.text, ppi_ip_is_v4(ip) ? "%.*s:%u" : "[%.*s]:%u",
             INET6_ADDRSTRLEN, ppi_ip_text(ip).text, ppi_endpoint_port(endpoint));
    return out;
}

struct ppi_address_text ppi_subnet_text(const struct ppi_interface *interface)
{
    struct ppi_address_text out;
    snprintf(
        out.text, sizeof out.text, "%.*s/%hhu", INET6_ADDRSTRLEN, ppi_ip_text(interface->ip).text,
        (unsigned char)(interface->prefix - (ppi_ip_is_v4(interface->ip) ? V4_OFFSET * 8 : 0)));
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
    struct ppi_ip mask = ip_of(entry->ifa_netmask);
    size_t first = ppi_ip_is_v4(interface->ip) ? V4_OFFSET : 0;
    interface->prefix = (unsigned)first * 8;
    for (size_t i = first; i < sizeof mask.bytes; i++)
        interface->prefix += (unsigned)__builtin_popcount(mask.bytes[i]);
    /* A link-local address means nothing without the other host's name for the link. */
    return interface->ip.bytes[0] != 0xfe || (interface->ip.bytes[1] & 0xc0) != 0x80;
}

static enum promise promise_of(const struct ifaddrs *entry, struct ppi_interface *interface)
{
    if (!(entry->ifa_flags & IFF_UP) || !ppi_interface_of(entry, interface) ||
        ppi_ip_is_loopback(interface->ip))
        return UNUSABLE;
    if (ppi_is_container_bridge(entry->ifa_name) || !(entry->ifa_flags & IFF_RUNNING))
        return PRIVATE_TO_HOST;
    return ppi_ip_is_v4(interface->ip) ? PLAIN_V4 : PLAIN_V6;
}

pp_status ppi_interface_entries(struct ifaddrs **entries)
{
    while (getifaddrs(entries) != 0)
        if (!ppi_descriptors_raise(errno))
            return ppi_fail(PP_ERR_BOOTSTRAP, "cannot list this host's network interfaces: %s",
                            ppi_errno_text(errno).text);
    return PP_OK;
}

pp_status ppi_interfaces_list(struct ppi_interfaces *interfaces)
{
    *interfaces = (struct ppi_interfaces){0};
    struct ifaddrs *entries;
    pp_status status = ppi_interface_entries(&entries);
    if (status != PP_OK)
        return status;

    size_t most = 1;
    for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
        most++;
    interfaces->list = calloc(most, sizeof *interfaces->list);
    for (enum promise promise = PLAIN_V4; interfaces->list && promise < UNUSABLE; promise++)
        for (const struct ifaddrs *entry = entries; entry; entry = entry->ifa_next)
            if (promise_of(entry, &interfaces->list[interfaces->count]) == promise)
                interfaces->count++;
    freeifaddrs(entries);
    return interfaces->list ? PP_OK : ppi_out_of_memory("this host's addresses");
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
