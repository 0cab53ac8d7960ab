/* Queries the kernel's routing tables. */
#pragma once

#include "system/interfaces.h"

/* Returns the index of the interface by which packets would leave, or 0 if there is no route or the
 * query fails. `source` is NULL for a socket that is not bound. */
unsigned ppi_interface_towards(struct ppi_ip destination, const struct ppi_ip *source);
