/* IP addresses of either family, with and without a port. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

enum { PPI_IP_V4_OFFSET = 12 };

/* The bytes are in network order, with IPv4 as ::ffff:a.b.c.d, so the struct is also a wire
 * format. */
struct ppi_ip {
    uint8_t bytes[16];
};

/* The kernel's struct sockaddr_ib, by which the RDMA connection manager addresses a GID. Its
 * numbers are in network order. */
struct ppi_sockaddr_ib {
    sa_family_t family;
    uint16_t partition_key;
    uint32_t flow;
    struct ppi_ip gid;
    uint64_t service_id, service_mask, scope;
};

/* An address and a port, as the socket calls take them. */
union ppi_endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct ppi_sockaddr_ib ib;
};

struct ppi_ip ppi_ip_loopback(void); /* 127.0.0.1 */
/* Returns false unless the whole text is an IPv4 or IPv6 address. */
bool ppi_ip_parse(const char *text, struct ppi_ip *ip);
bool ppi_ip_equal(struct ppi_ip a, struct ppi_ip b);
bool ppi_ip_is_v4(struct ppi_ip ip);
bool ppi_ip_is_loopback(struct ppi_ip ip);
/* Whether the address is in fe80::/10. */
bool ppi_ip_is_link_local(struct ppi_ip ip);

union ppi_endpoint ppi_endpoint_make(struct ppi_ip ip, uint16_t port);
/* A GID has the form of an IPv6 address, and the functions below treat it as one. */
union ppi_endpoint ppi_endpoint_of_gid(struct ppi_ip gid, uint16_t partition_key, uint16_t port);
struct ppi_ip ppi_endpoint_ip(const union ppi_endpoint *endpoint);
uint16_t ppi_endpoint_port(const union ppi_endpoint *endpoint);
bool ppi_endpoint_equal(const union ppi_endpoint *a, const union ppi_endpoint *b);
socklen_t ppi_endpoint_size(const union ppi_endpoint *endpoint);

/* The text is returned by value, so that `ppi_ip_text(ip).text` can be an argument of printf. */
struct ppi_address_text {
    char text[INET6_ADDRSTRLEN + sizeof "[]:65535"];
};

struct ppi_address_text ppi_ip_text(struct ppi_ip ip);
/* Formats an endpoint as "10.0.0.1:80" or "[fd00::1]:80". */
struct ppi_address_text ppi_endpoint_text(const union ppi_endpoint *endpoint);
