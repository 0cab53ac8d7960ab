/* The kinds of network that a device can be on. */
#pragma once

/* Two devices can be connected only if they are on the same kind of network. The values travel in
 * the address exchange. */
enum ppi_network {
    PPI_NETWORK_IP, /* Any interface, and an RDMA port on Ethernet. */
    PPI_NETWORK_INFINIBAND,
    PPI_NETWORK_EFA,
    PPI_NETWORK_SLINGSHOT,
};
