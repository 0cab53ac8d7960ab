/* Discovers EFA and Slingshot NICs from sysfs, without loading any library. */
#pragma once

#include "system/devices.h"

/* Whether this entry of /sys/class/infiniband is an EFA device, on which verbs cannot run. */
bool ppi_is_efa_device(const char *name);

/* Returns the network of this host's fabric NICs, or PPI_NETWORK_IP if the host has none. */
enum ppi_network ppi_fabric_nics_network(void);

/* Adds the Slingshot NICs. `devices` must already have the interfaces. */
pp_status ppi_slingshot_add_nics(struct ppi_devices *devices);
