/* What the kernel knows of the way to another host. */
#ifndef PPI_ROUTING_H
#define PPI_ROUTING_H

#include "system/interfaces.h"

/* The index of the interface by which packets would leave, or 0 if there is none or the kernel will
 * not say. `source` is NULL for a socket that is not bound. */
unsigned ppi_interface_towards(struct ppi_ip destination, const struct ppi_ip *source);

#endif
