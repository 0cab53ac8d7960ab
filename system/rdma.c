/* Finds the ports of RDMA devices in sysfs, and the interfaces that give them their addresses. */
#include "system/rdma.h"

#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "system/fabric_nics.h"
#include "system/sysfs.h"

/* A GID table has up to 1,024 entries and fills from the bottom, so a long gap marks its end. */
enum { LONGEST_GAP = 32 };

enum ppi_port_state ppi_rdma_port_state(long state)
{
    if (state == IBV_PORT_ACTIVE || state == IBV_PORT_ACTIVE_DEFER)
        return PPI_PORT_UP;
    return state == IBV_PORT_INIT || state == IBV_PORT_ARMED ? PPI_PORT_NOT_READY : PPI_PORT_DOWN;
}

static void add_address(struct ppi_device *port, const struct ppi_interface *address)
{
    size_t at = port->address_count;
    if (at == PPI_DEVICE_ADDRESSES ||
        ppi_interfaces_have(&(struct ppi_interfaces){port->addresses, .count = at}, address->ip))
        return;
    for (; at > 0 && ppi_ip_is_v4(address->ip) && !ppi_ip_is_v4(port->addresses[at - 1].ip); at--)
        port->addresses[at] = port->addresses[at - 1];
    port->addresses[at] = *address;
    port->address_count++;
}

/* A port has several interfaces when it carries VLANs or partitions. It takes the addresses of all
 * of them, and the name of the first interface that has an address. */
static void add_interface(struct ppi_device *port, const struct ppi_devices *devices,
                          const char *name)
{
    const struct ppi_device *interface = ppi_devices_find(devices, PPI_INTERFACE, name);
    if (!interface)
        return;
    if (!*port->interface || (port->address_count == 0 && interface->address_count > 0)) {
        PPI_SET_NAME(port->interface, name);
        port->bond = interface->bond;
        port->spread = interface->spread;
        /* Soft-RoCE has no PCI device of its own. */
        if (!*port->pci) {
            PPI_SET_NAME(port->pci, interface->pci);
            port->numa_node = interface->numa_node;
        }
    }
    for (size_t i = 0; i < interface->address_count; i++)
        add_address(port, &interface->addresses[i]);
}

/* RoCE has a GID for each IP address, and sysfs names the interface of each GID. */
static void add_interfaces_of_gids(struct ppi_device *port, const struct ppi_devices *devices)
{
    for (unsigned index = 0, end = LONGEST_GAP; index < end; index++) {
        const struct ppi_sysfs_text name = ppi_sysfs_read(
            PPI_SYS_RDMA "/%s/ports/%u/gid_attrs/ndevs/%u", port->domain, port->port, index);
        if (*name.text) {
            add_interface(port, devices, name.text);
            end = index + 1 + LONGEST_GAP;
        }
    }
}

/* InfiniBand's GIDs name no interface. A port's interfaces are those with the same PCI device and
 * port number. If such an interface is in a bond, the bond has the address. */
static void add_interfaces_of_pci_device(struct ppi_device *port, const struct ppi_devices *devices)
{
    glob_t found = ppi_sysfs_glob(PPI_SYS_RDMA "/%s/device/net/*", port->domain);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        const char *path = found.gl_pathv[i];
        bool is_only_port = strcmp(port->name, port->domain) == 0;
        if (!is_only_port && ppi_sysfs_number("%s/dev_port", path) + 1 != port->port)
            continue;
        add_interface(port, devices, basename(path));
        if (strcmp(ppi_sysfs_read("%s/bonding_slave/state", path).text, "active") == 0)
            add_interface(port, devices, ppi_sysfs_link("%s/master", path).text);
    }
    globfree(&found);
}

/* A NIC that aggregates its ports in hardware shows one RDMA device for them, such as mlx5_bond_0.
 * Under any other bond, each member keeps its own RDMA device, which sends only on its own port. */
static bool aggregates_members(const struct ppi_device *port)
{
    bool has_other = false;
    for (size_t i = 0; i < port->bond.count; i++) {
        glob_t found =
            ppi_sysfs_glob(PPI_SYS_NET "/%s/device/infiniband/*", port->bond.members[i].name);
        for (size_t j = 0; j < found.gl_pathc; j++)
            has_other |= strcmp(basename(found.gl_pathv[j]), port->domain) != 0;
        globfree(&found);
    }
    return !has_other && strcmp(port->name, port->domain) == 0;
}

static void find_network(struct ppi_device *port)
{
    const char *name = port->domain;
    if (ppi_is_efa_device(name)) {
        port->kind = PPI_FABRIC_NIC;
        port->network = PPI_NETWORK_EFA;
        return;
    }
    const unsigned number = port->port;
    if (strcmp(ppi_sysfs_read(PPI_SYS_RDMA "/%s/ports/%u/link_layer", name, number).text,
               "InfiniBand") != 0)
        return;
    port->network = PPI_NETWORK_INFINIBAND;
    /* A virtual function that has been given no GUID has a GID whose second half is zeros. */
    static const uint8_t no_guid[8];
    if (ppi_ip_parse(ppi_sysfs_read(PPI_SYS_RDMA "/%s/ports/%u/gids/0", name, number).text,
                     &port->gid) &&
        memcmp(port->gid.bytes + sizeof no_guid, no_guid, sizeof no_guid) != 0)
        port->partition_key = (uint16_t)strtoul(
            ppi_sysfs_read(PPI_SYS_RDMA "/%s/ports/%u/pkeys/0", name, number).text, NULL, 16);
}

static void describe(struct ppi_device *port, const struct ppi_devices *devices)
{
    const char *name = port->domain;
    port->state =
        ppi_rdma_port_state(ppi_sysfs_number(PPI_SYS_RDMA "/%s/ports/%u/state", name, port->port));
    ppi_sysfs_locate(PPI_SYS_RDMA, name, port);
    find_network(port);
    add_interfaces_of_gids(port, devices);
    if (!*port->interface)
        add_interfaces_of_pci_device(port, devices);
    if (!aggregates_members(port))
        port->spread = 1;

    /* The file reads like "2.5 Gb/sec (1X SDR)" in every locale. A bond shows the rate of one
     * port. */
    const struct ppi_sysfs_text rate =
        ppi_sysfs_read(PPI_SYS_RDMA "/%s/ports/%u/rate", name, port->port);
    char *rest;
    uint64_t speed = 1000 * strtoull(rate.text, &rest, 10);
    speed += strncmp(rest, ".5", 2) == 0 ? 500 : 0;
    port->speed = port->state == PPI_PORT_DOWN ? 0 : speed * port->spread;
}

static pp_status add_device(struct ppi_devices *devices, const char *name)
{
    pp_status status = PP_OK;
    glob_t ports = ppi_sysfs_glob(PPI_SYS_RDMA "/%s/ports/[1-9]*", name);
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        struct ppi_device *port = ppi_devices_add(devices, PPI_RDMA_PORT, name);
        if (!port) {
            status = ppi_out_of_memory("this host's devices");
            break;
        }
        port->port = (unsigned)strtoul(basename(ports.gl_pathv[i]), NULL, 10);
        if (ports.gl_pathc > 1)
            snprintf(port->name, sizeof port->name, "%s:%u", name, port->port);
        describe(port, devices);
    }
    globfree(&ports);
    return status;
}

bool ppi_host_has_rdma(void)
{
    glob_t found = ppi_sysfs_glob(PPI_SYS_RDMA "/*");
    bool has_some = found.gl_pathc > 0;
    globfree(&found);
    return has_some;
}

pp_status ppi_rdma_add_ports(struct ppi_devices *devices)
{
    pp_status status = PP_OK;
    glob_t found = ppi_sysfs_glob(PPI_SYS_RDMA "/*");
    for (size_t i = 0; i < found.gl_pathc && status == PP_OK; i++)
        status = add_device(devices, basename(found.gl_pathv[i]));
    globfree(&found);
    return status;
}
