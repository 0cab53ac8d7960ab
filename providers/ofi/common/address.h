/* Where a tcp rail listens, and which of a peer's addresses are worth trying. */
#ifndef PPI_OFI_ADDRESS_H
#define PPI_OFI_ADDRESS_H

#include <assert.h>
#include <stddef.h>

#include "system/devices.h"

enum { PPI_TCP_MOST_IPS = 16 };

/* Only the used part of `ips` travels. With none, the rail is reached by loopback alone. */
struct ppi_tcp_address {
    uint16_t port;
    uint16_t count;
    struct ppi_ip ips[PPI_TCP_MOST_IPS];
};
static_assert(offsetof(struct ppi_tcp_address, ips) == 4, "wire format");

size_t ppi_tcp_address_size(const struct ppi_tcp_address *address);

/* Fills in the addresses to offer, and returns the one to listen on, which covers them all. */
struct ppi_ip ppi_tcp_address_choose(const struct ppi_interfaces *interfaces,
                                     struct ppi_tcp_address *address);

/* Returns how many it stored, the likeliest first. */
size_t ppi_tcp_candidates(const struct ppi_interfaces *ours, const struct ppi_tcp_address *theirs,
                          union ppi_endpoint candidates[PPI_TCP_MOST_IPS]);

/* What to bind to, so that a connection leaves by that device. All zeros: nothing. */
union ppi_endpoint ppi_tcp_source(const struct ppi_device *device, struct ppi_ip destination);

#endif
