/* What lies under an interface: a card, or a bond of several ports. */
#ifndef PPI_BOND_H
#define PPI_BOND_H

#include "system/devices.h"

/* Fills in the bond, the spread, the PCI address and the NUMA node of an interface. It looks
 * through VLANs, and places a bond where its first member is. */
void ppi_bond_look_under(struct ppi_device *interface);

#endif
