/* The first step of device selection, which judges one device at a time. */
#pragma once

#include "providers/selection/spec.h"

/* Either leaves the device out with a reason, or reduces it to the addresses that the spec allows.
 * `all` is the host's devices. */
void ppi_filter_device(const struct ppi_device_spec *spec, struct ppi_device *device,
                       const struct ppi_devices *all);

/* Whether the setting `devices` allows the NIC that a nic target names. */
bool ppi_pinned_nic_is_allowed(const struct ppi_device_spec *spec, const struct ppi_devices *all);
