/* What the settings `devices` and `target` ask for. */
#ifndef PPI_SPEC_H
#define PPI_SPEC_H

#include "system/devices.h"

enum { PPI_MAX_SPEC_ITEMS = 64 };

/* One item of `devices`. */
struct ppi_spec_item {
    char text[PPI_DEVICE_NAME_SIZE]; /* A name, a shell pattern or a subnet, without its `^`. */
    bool excludes;
    bool is_subnet;
    struct ppi_interface subnet;
};

enum ppi_target_kind { PPI_TARGET_AUTO, PPI_TARGET_CPU, PPI_TARGET_GPU, PPI_TARGET_NIC };

struct ppi_device_spec {
    struct ppi_spec_item items[PPI_MAX_SPEC_ITEMS];
    size_t count;
    bool takes_all; /* Whatever is not excluded, as no item asks for less. */

    enum ppi_target_kind target;
    unsigned number;          /* Of the NUMA node or the GPU. */
    struct ppi_spec_item nic; /* Always a name. */
};

/* Either text may be NULL, for the default. */
pp_status ppi_device_spec_parse(const char *devices, const char *target,
                                struct ppi_device_spec *spec);

/* Whether it names the device, or the subnet of one of its addresses. An interface stands for the
 * RDMA ports on it too. An RDMA port stands for its interface, but not in an exclusion: `^mlx5_0`
 * leaves tcp alone. `all` is the host's devices. */
bool ppi_spec_item_matches(const struct ppi_spec_item *item, const struct ppi_device *device,
                           const struct ppi_devices *all);
/* Whether it names that one address, by its subnet or its interface. */
bool ppi_spec_item_covers(const struct ppi_spec_item *item, const struct ppi_interface *address);

/* The first device that a nic target names, or NULL. */
const struct ppi_device *ppi_pinned_nic(const struct ppi_device_spec *spec,
                                        const struct ppi_devices *all);

#endif
