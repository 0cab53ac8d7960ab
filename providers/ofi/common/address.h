/* The address that a rail with TCP listeners publishes, and the paths to a peer's address. */
#pragma once

#include <assert.h>
#include <stddef.h>

#include "system/devices.h"

enum { PPI_TCP_MOST_IPS = 16 };

/* Only the first `count` entries of `ips` travel. With none, the rail listens on loopback alone. */
struct ppi_tcp_address {
    uint16_t port;
    uint16_t count;
    struct ppi_ip ips[PPI_TCP_MOST_IPS];
};
static_assert(offsetof(struct ppi_tcp_address, ips) == 4, "wire format");

/* How many bytes of the address travel. */
size_t ppi_tcp_address_size(const struct ppi_tcp_address *address);

/* ppi_interfaces_candidates for a peer's published address. */
size_t ppi_tcp_candidates(const struct ppi_interfaces *ours, const struct ppi_tcp_address *theirs,
                          union ppi_endpoint candidates[PPI_TCP_MOST_IPS]);

/* The address to bind to so that a connection leaves by `device`. All zeros means not to bind. */
union ppi_endpoint ppi_tcp_source(const struct ppi_device *device, struct ppi_ip destination);
