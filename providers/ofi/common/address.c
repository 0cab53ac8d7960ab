/* Chooses which IP addresses a rail publishes, and which source address a connection uses.
 *
 * Interface names and routing tables mislead, so a rail publishes all of its addresses, and a
 * connector tries each address that could be right. */
#include "providers/ofi/common/address.h"

#include "base/bytes.h"
#include "system/routing.h"
#include "system/sysfs.h"

size_t ppi_tcp_address_size(const struct ppi_tcp_address *address)
{
    return offsetof(struct ppi_tcp_address, ips) +
           ppi_min(address->count, PPI_TCP_MOST_IPS) * sizeof(struct ppi_ip);
}

/* Where libfabric makes the socket, the system's default for IPV6_V6ONLY applies. */
static bool ipv6_socket_takes_ipv4(void)
{
    return ppi_sysfs_number("/proc/sys/net/ipv6/bindv6only") != 1;
}

struct ppi_ip ppi_tcp_address_choose(const struct ppi_interfaces *interfaces,
                                     struct ppi_tcp_address *address)
{
    bool has_v4 = false, has_v6 = false;
    for (size_t i = 0; i < interfaces->count; i++)
        *(ppi_ip_is_v4(interfaces->list[i].ip) ? &has_v4 : &has_v6) = true;
    bool uses_v6 = has_v6 && (!has_v4 || ipv6_socket_takes_ipv4());

    address->count = 0;
    for (size_t i = 0; i < interfaces->count && address->count < PPI_TCP_MOST_IPS; i++)
        if (uses_v6 || ppi_ip_is_v4(interfaces->list[i].ip))
            address->ips[address->count++] = interfaces->list[i].ip;

    const struct ppi_ip any_v6 = {{0}}, any_v4 = {{[10] = 0xff, [11] = 0xff}};
    return uses_v6 ? any_v6 : has_v4 ? any_v4 : ppi_ip_loopback();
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
