/* Builds the list of devices from getifaddrs and sysfs. */
#include "system/devices.h"

#include <ifaddrs.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "system/bond.h"
#include "system/fabric_nics.h"
#include "system/rdma.h"
#include "system/sysfs.h"

void ppi_set_name(char *array, size_t size, const char *name)
{
    size_t length = strnlen(name, size - 1);
    memcpy(array, name, length);
    array[length] = '\0';
}

struct ppi_device *ppi_devices_add(struct ppi_devices *devices, enum ppi_device_kind kind,
                                   const char *name)
{
    /* The list's capacity doubles whenever its length reaches a power of two. */
    if (!ppi_array_make_room(&devices->list, devices->count, sizeof *devices->list))
        return NULL;
    struct ppi_device *device = &devices->list[devices->count++];
    *device = (struct ppi_device){.kind = kind, .numa_node = -1, .spread = 1};
    PPI_SET_NAME(device->name, name);
    PPI_SET_NAME(device->domain, name);
    return device;
}

struct ppi_device *ppi_devices_find(const struct ppi_devices *devices, enum ppi_device_kind kind,
                                    const char *name)
{
    for (size_t i = 0; i < devices->count; i++)
        if (devices->list[i].kind == kind && strcmp(devices->list[i].name, name) == 0)
            return &devices->list[i];
    return NULL;
}

void ppi_leave_out(struct ppi_device *device, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(device->left_out, sizeof device->left_out, format, arguments);
    va_end(arguments);
}

void ppi_devices_free(struct ppi_devices *devices)
{
    free(devices->list);
    *devices = (struct ppi_devices){0};
}

static void describe(struct ppi_device *device, unsigned flags)
{
    const char *name = device->name;
    PPI_SET_NAME(device->interface, name);
    device->state = flags & IFF_UP && flags & IFF_RUNNING ? PPI_PORT_UP : PPI_PORT_DOWN;
    /* Older drivers report an unknown speed as all ones, in 16 or in 32 bits. */
    long speed = ppi_sysfs_number(PPI_SYS_NET "/%s/speed", name);
    device->speed = speed > 0 && speed != UINT16_MAX && speed < INT32_MAX ? (uint64_t)speed : 0;
    PPI_SET_NAME(device->master, ppi_sysfs_link(PPI_SYS_NET "/%s/master", name).text);
    ppi_bond_describe(device);
}

/* The names come from getifaddrs and not from sysfs, which may be missing or may show another
 * network namespace. There is one entry for each interface, and then one for each IP address. */
static pp_status add_entry(struct ppi_devices *devices, const struct ifaddrs *entry)
{
    /* An address may have a label, as in "eth0:1". */
    char name[IF_NAMESIZE];
    PPI_SET_NAME(name, entry->ifa_name);
    name[strcspn(name, ":")] = '\0';

    struct ppi_device *device = ppi_devices_find(devices, PPI_INTERFACE, name);
    if (!device) {
        device = ppi_devices_add(devices, PPI_INTERFACE, name);
        if (!device)
            return ppi_out_of_memory("this host's devices");
        describe(device, entry->ifa_flags);
    }
    struct ppi_interface address;
    if (ppi_interface_of(entry, &address) && device->address_count < PPI_DEVICE_ADDRESSES)
        device->addresses[device->address_count++] = address;
    return PP_OK;
}

pp_status ppi_devices_list(struct ppi_devices *devices)
{
    *devices = (struct ppi_devices){0};
    struct ifaddrs *entries;
    pp_status status = ppi_interface_entries(&entries, ppi_thread_error());
    if (status != PP_OK)
        return status;
    for (const struct ifaddrs *entry = entries; entry && status == PP_OK; entry = entry->ifa_next)
        status = add_entry(devices, entry);
    freeifaddrs(entries);
    if (status == PP_OK)
        status = ppi_rdma_add_ports(devices);
    if (status == PP_OK)
        status = ppi_slingshot_add_nics(devices);
    if (status != PP_OK)
        ppi_devices_free(devices);
    return status;
}
