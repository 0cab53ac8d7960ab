/* The first step of the choice of NICs, which looks at one device at a time. */
#ifndef PPI_FILTER_H
#define PPI_FILTER_H

#include "providers/selection/spec.h"

/* Leaves it out, or keeps only the addresses that are allowed. `all` is the host's devices. */
void ppi_filter_device(const struct ppi_device_spec *spec, struct ppi_device *device,
                       const struct ppi_devices *all);

/* Whether `devices` lets the NIC of a nic target be used at all. */
bool ppi_pinned_nic_is_allowed(const struct ppi_device_spec *spec, const struct ppi_devices *all);

#endif
