/* Discovers the ports of RDMA devices, from sysfs and from rdma-core. */
#pragma once

#include "system/devices.h"

bool ppi_host_has_rdma(void);

/* Adds the ports that sysfs shows. `devices` must already have the interfaces, from which the ports
 * get their addresses. */
pp_status ppi_rdma_add_ports(struct ppi_devices *devices);

/* Opens each RDMA device, to learn its ports' state, link aggregation and on-demand paging. A port
 * that this process cannot open is left out. If the list has no RDMA port, no library is loaded. */
void ppi_rdma_core_query(struct ppi_devices *devices);

/* Converts an enum ibv_port_state, which sysfs also uses. */
enum ppi_port_state ppi_rdma_port_state(long state);
