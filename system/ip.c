/* Converts IP addresses between their wire, socket and text forms. */
#include "system/ip.h"

#include <arpa/inet.h>
#include <endian.h>
#include <stdio.h>
#include <string.h>

static const struct ppi_ip v4_prefix = {{[10] = 0xff, [11] = 0xff}};

struct ppi_ip ppi_ip_loopback(void)
{
    return (struct ppi_ip){{[10] = 0xff, 0xff, 127, 0, 0, 1}};
}

bool ppi_ip_parse(const char *text, struct ppi_ip *ip)
{
    *ip = v4_prefix;
    return inet_pton(AF_INET, text, ip->bytes + PPI_IP_V4_OFFSET) == 1 ||
           inet_pton(AF_INET6, text, ip->bytes) == 1;
}

bool ppi_ip_equal(struct ppi_ip a, struct ppi_ip b)
{
    return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
}

bool ppi_ip_is_v4(struct ppi_ip ip)
{
    return memcmp(ip.bytes, v4_prefix.bytes, PPI_IP_V4_OFFSET) == 0;
}

bool ppi_ip_is_loopback(struct ppi_ip ip)
{
    return ppi_ip_is_v4(ip) ? ip.bytes[PPI_IP_V4_OFFSET] == 127
                            : ppi_ip_equal(ip, (struct ppi_ip){{[15] = 1}});
}

bool ppi_ip_is_link_local(struct ppi_ip ip)
{
    return ip.bytes[0] == 0xfe && (ip.bytes[1] & 0xc0) == 0x80;
}

union ppi_endpoint ppi_endpoint_make(struct ppi_ip ip, uint16_t port)
{
    union ppi_endpoint endpoint;
    memset(&endpoint, 0, sizeof endpoint);
    if (ppi_ip_is_v4(ip)) {
        endpoint.v4.sin_family = AF_INET;
        endpoint.v4.sin_port = htons(port);
        memcpy(&endpoint.v4.sin_addr, ip.bytes + PPI_IP_V4_OFFSET, sizeof endpoint.v4.sin_addr);
    } else {
        endpoint.v6.sin6_family = AF_INET6;
        endpoint.v6.sin6_port = htons(port);
        memcpy(&endpoint.v6.sin6_addr, ip.bytes, sizeof ip.bytes);
    }
    return endpoint;
}

union ppi_endpoint ppi_endpoint_of_gid(struct ppi_ip gid, uint16_t partition_key, uint16_t port)
{
    /* A service id is the port space, which is RDMA_PS_IB here, and then the port. */
    const uint64_t port_space = 0x13f;
    return (union ppi_endpoint){.ib = {.family = AF_IB,
                                       .partition_key = htons(partition_key),
                                       .gid = gid,
                                       .service_id = htobe64(port_space << 16 | port),
                                       .service_mask = UINT64_MAX}};
}

struct ppi_ip ppi_endpoint_ip(const union ppi_endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_IB)
        return endpoint->ib.gid;
    struct ppi_ip ip = v4_prefix;
    if (endpoint->any.sa_family == AF_INET)
        memcpy(ip.bytes + PPI_IP_V4_OFFSET, &endpoint->v4.sin_addr, sizeof endpoint->v4.sin_addr);
    else
        memcpy(ip.bytes, &endpoint->v6.sin6_addr, sizeof ip.bytes);
    return ip;
}

uint16_t ppi_endpoint_port(const union ppi_endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_IB)
        return (uint16_t)be64toh(endpoint->ib.service_id);
    return ntohs(endpoint->any.sa_family == AF_INET ? endpoint->v4.sin_port
                                                    : endpoint->v6.sin6_port);
}

bool ppi_endpoint_equal(const union ppi_endpoint *a, const union ppi_endpoint *b)
{
    return a->any.sa_family == b->any.sa_family && ppi_endpoint_port(a) == ppi_endpoint_port(b) &&
           ppi_ip_equal(ppi_endpoint_ip(a), ppi_endpoint_ip(b));
}

socklen_t ppi_endpoint_size(const union ppi_endpoint *endpoint)
{
    if (endpoint->any.sa_family == AF_IB)
        return sizeof endpoint->ib;
    return endpoint->any.sa_family == AF_INET ? sizeof endpoint->v4 : sizeof endpoint->v6;
}

struct ppi_address_text ppi_ip_text(struct ppi_ip ip)
{
    struct ppi_address_text out;
    if (ppi_ip_is_v4(ip))
        inet_ntop(AF_INET, ip.bytes + PPI_IP_V4_OFFSET, out.text, sizeof out.text);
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
