/* This host's network devices: its interfaces, the ports of its RDMA devices, and its fabric NICs.
 */
#pragma once

#include "base/network.h"
#include "system/evidence.h"

enum {
    PPI_DEVICE_NAME_SIZE = 72, /* The kernel's 64 bytes for an RDMA device, and a port number. */
    PPI_DEVICE_ADDRESSES = 16,
    PPI_BOND_MEMBERS = 8,
    PPI_REASON_SIZE = 400,
};

/* A fabric NIC is an EFA or Slingshot device. Only its own provider of libfabric can drive it, and
 * it needs no IP address. */
enum ppi_device_kind { PPI_INTERFACE, PPI_RDMA_PORT, PPI_FABRIC_NIC };

/* A port is not ready while its link is up but no subnet manager has activated it. */
enum ppi_port_state { PPI_PORT_DOWN, PPI_PORT_NOT_READY, PPI_PORT_UP };

struct ppi_bond {
    char mode[16]; /* Such as "802.3ad". It is empty if the device is not a bond. */
    struct ppi_bond_member {
        char name[IF_NAMESIZE];
        bool is_up;
        bool is_active; /* The member carries traffic, and is not just a backup. */
    } members[PPI_BOND_MEMBERS];
    size_t count;
};

struct ppi_device {
    enum ppi_device_kind kind;
    /* Such as "eth0" or "mlx5_0". "mlx4_0:2" is one port of a device that has several. */
    char name[PPI_DEVICE_NAME_SIZE];
    char domain[PPI_DEVICE_NAME_SIZE]; /* The name without the port, which libfabric uses. */
    unsigned port;                     /* Ports count from 1. An interface has 0. */

    enum ppi_network network;
    /* The first GID and partition key of an InfiniBand port. The key is 0 if there is no GID. */
    struct ppi_ip gid;
    uint16_t partition_key;

    char interface[IF_NAMESIZE];                          /* Empty if an RDMA port has none. */
    struct ppi_interface addresses[PPI_DEVICE_ADDRESSES]; /* IPv4 first. None is link-local. */
    size_t address_count;
    char master[IF_NAMESIZE]; /* The bond or bridge that it is a member of, or empty. */

    enum ppi_port_state state;
    uint64_t speed; /* In Mbit/s, summed over the ports that it uses. 0 if unknown. */
    int numa_node;  /* -1 if unknown. */
    char pci[24];   /* Such as "0000:3b:00.0". Empty for a virtual device. */

    struct ppi_bond bond;
    unsigned spread; /* How many ports share its links. Only some bonds have more than 1. */
    bool has_odp;    /* It has implicit on-demand paging for sends, writes and reads. */
    unsigned most_completions; /* The most entries of one completion queue. 0 if unknown. */

    /* The rest is filled in by the selection: see providers/selection/devices.h. */
    enum ppi_evidence evidence;     /* The strongest for any of its addresses. */
    unsigned distance, preference;  /* Its distance from `target`, and its position in `devices`. */
    bool is_named;                  /* A setting names it, and not just by a pattern. */
    char left_out[PPI_REASON_SIZE]; /* Why it is not used, as in "it is down", or empty. */
    bool is_missed;                 /* It is left out because of a fault that deserves a warning. */
};

struct ppi_devices {
    struct ppi_device *list;
    size_t count;
    size_t chosen; /* After the selection, this many devices at the front are to be used. */
};

#define PPI_EACH_DEVICE(device, devices)                 \
    for (struct ppi_device * (device) = (devices)->list; \
         (device) < (devices)->list + (devices)->count; (device)++)

static inline bool ppi_is_chosen(const struct ppi_device *device)
{
    return !*device->left_out;
}

/* Whether links to this RDMA port are made by its GID, because it has no IP address. */
static inline bool ppi_is_addressed_by_gid(const struct ppi_device *device)
{
    return device->address_count == 0 && device->partition_key != 0;
}

/* Copies a name into an array, and truncates it to fit. */
#define PPI_SET_NAME(array, name) ppi_set_name(array, sizeof(array), name)
void ppi_set_name(char *array, size_t size, const char *name);

void ppi_leave_out(struct ppi_device *device, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Lists every device, whatever its state. It loads no library: ppi_rdma_core_query does that. After
 * a failure there is nothing to free. */
pp_status ppi_devices_list(struct ppi_devices *devices);
void ppi_devices_free(struct ppi_devices *devices);

/* Appends a device of which only the name is known. Returns NULL if memory has run out. */
struct ppi_device *ppi_devices_add(struct ppi_devices *devices, enum ppi_device_kind kind,
                                   const char *name);
/* Returns NULL if there is no such device. */
struct ppi_device *ppi_devices_find(const struct ppi_devices *devices, enum ppi_device_kind kind,
                                    const char *name);
