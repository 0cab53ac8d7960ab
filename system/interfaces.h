/* IP addresses, and which of them this host has. */
#ifndef PPI_INTERFACES_H
#define PPI_INTERFACES_H

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>

#include <parcelport.h>

/* In network order, with IPv4 as ::ffff:a.b.c.d, so that it can travel as it is. */
struct ppi_ip {
    uint8_t bytes[16];
};

/* An address and a port, as the socket calls take them. */
union ppi_endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* One address of a network interface that is up. */
struct ppi_interface {
    char name[IF_NAMESIZE];
    struct ppi_ip ip;
    unsigned prefix; /* The subnet's bits, out of the 128 of `ip`. */
};

struct ppi_interfaces {
    struct ppi_interface *list;
    size_t count;
};

/* The addresses at which another host might reach this one, the likeliest first. Loopback and IPv6
 * link-local addresses are left out, so there may be none. */
pp_status ppi_interfaces_list(struct ppi_interfaces *interfaces);
void ppi_interfaces_free(struct ppi_interfaces *interfaces);
/* A connection to such an address stays on this host, whoever else has it too. */
bool ppi_interfaces_have(const struct ppi_interfaces *interfaces, struct ppi_ip ip);

/* getifaddrs, with a sentence if it fails. */
struct ifaddrs;
pp_status ppi_interface_entries(struct ifaddrs **entries);
/* False if the entry has no IP address, or a link-local one. */
bool ppi_interface_of(const struct ifaddrs *entry, struct ppi_interface *interface);
/* By its name, such as docker0. */
bool ppi_is_container_bridge(const char *name);
bool ppi_subnet_has(const struct ppi_interface *subnet, struct ppi_ip ip);

struct ppi_ip ppi_ip_loopback(void); /* 127.0.0.1 */
bool ppi_ip_equal(struct ppi_ip a, struct ppi_ip b);
bool ppi_ip_is_v4(struct ppi_ip ip);
bool ppi_ip_is_loopback(struct ppi_ip ip);

union ppi_endpoint ppi_endpoint_make(struct ppi_ip ip, uint16_t port);
struct ppi_ip ppi_endpoint_ip(const union ppi_endpoint *endpoint);
uint16_t ppi_endpoint_port(const union ppi_endpoint *endpoint);
socklen_t ppi_endpoint_size(const union ppi_endpoint *endpoint);

/* Returned by value, so that `ppi_ip_text(ip).text` can be an argument of printf. */
struct ppi_address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

struct ppi_address_text ppi_ip_text(struct ppi_ip ip);
/* "10.0.0.1/24". */
struct ppi_address_text ppi_subnet_text(const struct ppi_interface *interface);
/* "10.0.0.1:80" or "[fd00::1]:80". */
struct ppi_address_text ppi_endpoint_text(const union ppi_endpoint *endpoint);

#endif
