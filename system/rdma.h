/* The ports of RDMA devices: what sysfs shows of them, and what only rdma-core can tell. */
#ifndef PPI_RDMA_H
#define PPI_RDMA_H

#include "system/devices.h"

bool ppi_host_has_rdma(void);

/* From sysfs. `devices` has the interfaces already, from which the ports get their addresses. */
pp_status ppi_rdma_add_ports(struct ppi_devices *devices);

/* Opens each RDMA device, for its ports' state, link aggregation and on-demand paging. A port that
 * this process cannot open is left out. With no RDMA port in the list, nothing is loaded. */
void ppi_rdma_core_ask(struct ppi_devices *devices);

/* From the number that sysfs and rdma-core both use. */
enum ppi_port_state ppi_rdma_port_state(long state);

#endif
