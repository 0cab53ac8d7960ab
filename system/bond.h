/* Finds the hardware under an interface: one NIC, or a bond of several ports. */
#pragma once

#include "system/devices.h"

/* Fills in the interface's `bond`, `spread`, `pci` and `numa_node`. It looks through VLANs, and
 * gives a bond the location of its first member. */
void ppi_bond_describe(struct ppi_device *interface);
