/* Chooses the destination and source addresses of a link's attempts.
 *
 * Interface names and routing tables mislead, so a rail publishes all of its addresses, and a
 * connector tries each address that could be right. */
#include "providers/ofi/common/address.h"

#include "base/bytes.h"
#include "system/routing.h"

size_t ppi_tcp_address_size(const struct ppi_tcp_address *address)
{
    return offsetof(struct ppi_tcp_address, ips) +
           ppi_min(address->count, PPI_TCP_MOST_IPS) * sizeof(struct ppi_ip);
}

size_t ppi_tcp_candidates(const struct ppi_interfaces *ours, const struct ppi_tcp_address *theirs,
                          union ppi_endpoint candidates[PPI_TCP_MOST_IPS])
{
    return ppi_interfaces_candidates(ours, theirs->ips, ppi_min(theirs->count, PPI_TCP_MOST_IPS),
                                     theirs->port, candidates);
}

/* If the kernel would use this device anyway, its own choice of source address is known to work.
 * Otherwise, binding to an address of the device brings the peer's packets to the device, and with
 * routing rules by source address it also sends from the device. For a destination behind a router,
 * binding is safe only with such rules. */
union ppi_endpoint ppi_tcp_source(const struct ppi_device *device, struct ppi_ip destination)
{
    const unsigned index = if_nametoindex(device->interface);
    const union ppi_endpoint none = {0};
    if (index == 0 || ppi_interface_towards(destination, NULL) == index)
        return none;
    for (int wants_on_link = 1; wants_on_link >= 0; wants_on_link--)
        for (size_t i = 0; i < device->address_count; i++) {
            const struct ppi_interface *ours = &device->addresses[i];
            if (ppi_ip_is_v4(ours->ip) == ppi_ip_is_v4(destination) &&
                ppi_subnet_has(ours, destination) == wants_on_link &&
                (wants_on_link || ppi_interface_towards(destination, &ours->ip) == index))
                return ppi_endpoint_make(ours->ip, 0);
        }
    return none;
}
