/* The choice of NICs itself: a pure function of the host's devices and the rank's wishes. */
#ifndef PPI_SELECTION_H
#define PPI_SELECTION_H

#include "providers/selection/spec.h"
#include "system/topology.h"

struct ppi_selection_criteria {
    struct ppi_device_spec spec;
    ppi_point point; /* Of a cpu or gpu target. NULL for any other, as is the topology. */
    struct ppi_topology *topology;
    int node;           /* The NUMA node that the rank is bound to, or -1. */
    bool pairs_by_name; /* So the rank needs the NICs that its peers have, near or far. */
};

/* Takes all the host's devices, and leaves those of one kind, as ppi_select_devices promises. */
void ppi_apply_selection(const struct ppi_selection_criteria *criteria, enum ppi_device_kind kind,
                         struct ppi_devices *devices);

#endif
