/* This host's network devices: its interfaces, and the ports of its RDMA devices. */
#ifndef PPI_DEVICES_H
#define PPI_DEVICES_H

#include "system/interfaces.h"

enum {
    PPI_DEVICE_NAME_SIZE = 72, /* The kernel's 64 for an RDMA device, and a port's number. */
    PPI_DEVICE_ADDRESSES = 16,
    PPI_BOND_MEMBERS = 8,
    PPI_REASON_SIZE = 400,
};

enum ppi_device_kind { PPI_INTERFACE, PPI_RDMA_PORT };

/* A port is not ready while it has a link, and waits for a subnet manager. */
enum ppi_port_state { PPI_PORT_DOWN, PPI_PORT_NOT_READY, PPI_PORT_UP };

struct ppi_bond {
    char mode[16]; /* Such as "802.3ad". Empty if this is no bond. */
    struct ppi_bond_member {
        char name[IF_NAMESIZE];
        bool is_up;
        bool is_active; /* It carries traffic, and is no mere backup. */
    } members[PPI_BOND_MEMBERS];
    size_t count;
};

struct ppi_device {
    enum ppi_device_kind kind;
    /* "eth0" or "mlx5_0". "mlx4_0:2" is a port of a device that has several. */
    char name[PPI_DEVICE_NAME_SIZE];
    char domain[PPI_DEVICE_NAME_SIZE]; /* The same with no port, as libfabric names it. */
    unsigned port;                     /* From 1. 0 for an interface. */

    char interface[IF_NAMESIZE];                          /* Empty if an RDMA port has none. */
    struct ppi_interface addresses[PPI_DEVICE_ADDRESSES]; /* IPv4 first. None is link-local. */
    size_t address_count;
    char master[IF_NAMESIZE]; /* The bond or bridge that it is a member of, or empty. */

    enum ppi_port_state state;
    uint64_t speed; /* In Mbit/s, of all the ports that it spreads over. 0 if unknown. */
    int numa_node;  /* -1 if unknown. */
    char pci[24];   /* Such as "0000:3b:00.0". Empty for a virtual device. */

    struct ppi_bond bond;
    unsigned spread; /* How many ports its links are spread over: 1 but for some bonds. */
    bool has_odp;    /* On-demand paging of the whole address space, for all that a link does. */
    unsigned most_completions; /* That one queue can hold. 0 if unknown. */

    /* The rest is filled in by the choice: see providers/selection/devices.h. */
    unsigned distance, preference;  /* From the target, and its place in `devices`. */
    bool is_named;                  /* By a setting, and not just by a pattern. */
    char left_out[PPI_REASON_SIZE]; /* Why, as in "it is down". Empty if it is chosen. */
    bool is_missed;                 /* It is left out for a fault that deserves a warning. */
};

struct ppi_devices {
    struct ppi_device *list;
    size_t count;
    size_t chosen; /* After a choice, this many at the front are to be used. */
};

#define PPI_EACH_DEVICE(device, devices)                 \
    for (struct ppi_device * (device) = (devices)->list; \
         (device) < (devices)->list + (devices)->count; (device)++)

static inline bool ppi_is_chosen(const struct ppi_device *device)
{
    return !*device->left_out;
}

/* Copies a name into an array, cut to fit. */
#define PPI_SET_NAME(array, name) ppi_set_name(array, sizeof(array), name)
void ppi_set_name(char *array, size_t size, const char *name);

void ppi_leave_out(struct ppi_device *device, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Every device, whatever its state. It loads no library: system/rdma.h asks rdma-core. After
 * a failure there is nothing to free. */
pp_status ppi_devices_list(struct ppi_devices *devices);
void ppi_devices_free(struct ppi_devices *devices);

/* For discovery: a new last device, of which nothing is known. NULL if memory has run out. */
struct ppi_device *ppi_devices_add(struct ppi_devices *devices, enum ppi_device_kind kind,
                                   const char *name);
/* NULL if there is none such. */
struct ppi_device *ppi_devices_find(const struct ppi_devices *devices, enum ppi_device_kind kind,
                                    const char *name);

#endif
