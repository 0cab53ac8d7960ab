/* The IP addresses that this host has. */
#pragma once

#include <net/if.h>

#include "base/error.h"
#include "system/ip.h"

/* One address of a network interface that is up. */
struct ppi_interface {
    char name[IF_NAMESIZE];
    struct ppi_ip ip;
    unsigned prefix; /* The length of the subnet's prefix, out of the 128 bits of `ip`. */
};

struct ppi_interfaces {
    struct ppi_interface *list;
    size_t count;
    bool has_link_local; /* The host has an IPv6 link-local address, which the list leaves out. */
};

/* What to do about a host that has only such addresses. */
#define PPI_LINK_LOCAL_ADVICE                                                                  \
    "parcelport cannot use link-local (fe80::) addresses between hosts, so give each host an " \
    "IPv4, unique local or global address"

/* Lists the addresses at which another host might reach this host, the likeliest first. Loopback
 * and IPv6 link-local addresses are left out, so the list may be empty. */
pp_status ppi_interfaces_list(struct ppi_interfaces *interfaces, struct ppi_error *error);
void ppi_interfaces_free(struct ppi_interfaces *interfaces);
/* Whether this host has the address. A connection to such an address stays on this host, even if
 * other hosts have it too. */
bool ppi_interfaces_have(const struct ppi_interfaces *interfaces, struct ppi_ip ip);

/* Whether the address is on one of this host's subnets. */
bool ppi_interfaces_reach(const struct ppi_interfaces *ours, struct ppi_ip ip);

/* Stores the endpoints at which to try a listener that has these `count` addresses, and returns how
 * many it stored, which is at least 1. Addresses on one of this host's subnets come first. */
size_t ppi_interfaces_candidates(const struct ppi_interfaces *ours, const struct ppi_ip *theirs,
                                 size_t count, uint16_t port, union ppi_endpoint *candidates);

/* Calls getifaddrs, and explains a failure. */
struct ifaddrs;
pp_status ppi_interface_entries(struct ifaddrs **entries, struct ppi_error *error);
/* Converts an entry. Returns false if it has no IP address, or an IPv6 link-local address. */
bool ppi_interface_of(const struct ifaddrs *entry, struct ppi_interface *interface);
/* Guesses from the interface's name, such as docker0. */
bool ppi_is_container_bridge(const char *name);
bool ppi_subnet_has(const struct ppi_interface *subnet, struct ppi_ip ip);
/* Formats the address and its prefix, as in "10.0.0.1/24". */
struct ppi_address_text ppi_subnet_text(const struct ppi_interface *interface);
