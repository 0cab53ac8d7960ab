/* The device spec: the parsed form of the settings `devices` and `target`. */
#pragma once

#include "system/devices.h"

enum { PPI_MAX_SPEC_ITEMS = 64 };

/* One item of `devices`. */
struct ppi_spec_item {
    /* A name, a PCI address, a shell pattern or a subnet, without a leading `^`. */
    char text[PPI_DEVICE_NAME_SIZE];
    bool excludes;
    bool is_subnet;
    struct ppi_interface subnet;
};

enum ppi_target_kind { PPI_TARGET_AUTO, PPI_TARGET_CPU, PPI_TARGET_GPU, PPI_TARGET_NIC };

struct ppi_device_spec {
    struct ppi_spec_item items[PPI_MAX_SPEC_ITEMS];
    size_t count;
    bool takes_all; /* Every device that no item excludes may be used. */

    enum ppi_target_kind target;
    unsigned number; /* The NUMA node of a cpu target, or the ordinal of a gpu target. */
    /* The NIC of a nic target. It is a name, never a pattern or a subnet. */
    struct ppi_spec_item nic;
};

/* Parses the two settings. Either text may be NULL, which stands for the default. */
pp_status ppi_device_spec_parse(const char *devices, const char *target,
                                struct ppi_device_spec *spec);

/* Whether the item names the device, or the subnet of one of the device's addresses. An interface's
 * name also matches the RDMA ports on that interface. An RDMA port's name also matches its
 * interface, except in an exclusion: `^mlx5_0` does not affect tcp. `all` is the host's devices. */
bool ppi_spec_item_matches(const struct ppi_spec_item *item, const struct ppi_device *device,
                           const struct ppi_devices *all);
/* Returns a mask of the device's addresses that the item names, by subnet or by interface. */
uint32_t ppi_spec_item_covers(const struct ppi_spec_item *item, const struct ppi_device *device);

/* Returns the first device that the item matches, or NULL. */
const struct ppi_device *ppi_spec_item_find(const struct ppi_spec_item *item,
                                            const struct ppi_devices *all);
