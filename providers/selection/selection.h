/* Device selection proper: a pure function of the host's devices and the rank's criteria. */
#pragma once

#include "providers/selection/spec.h"
#include "system/topology.h"

/* How many devices of one kind a rank uses at most. */
enum { PPI_MOST_SELECTED = 32 };

/* This rank's position among the ranks of its host, and among the ranks of that host that are bound
 * to the same NUMA node. Outside a job all are zeros. */
struct ppi_neighbours {
    struct ppi_position {
        unsigned index, count;
    } on_host, on_node;
};

struct ppi_selection_criteria {
    struct ppi_device_spec spec;
    /* Where a cpu or gpu target is. With any other target, this and `topology` are NULL. */
    ppi_topology_object point;
    struct ppi_topology *topology;
    int node; /* The NUMA node that the rank is bound to, or -1. */
    /* Devices pair up by name, so the rank needs the NICs that its peers use, near or far. */
    bool pairs_by_name;
    struct ppi_neighbours neighbours;
};

/* Takes all of the host's devices. Leaves those of one kind, in the order that ppi_select_devices
 * promises. */
void ppi_apply_selection(const struct ppi_selection_criteria *criteria, enum ppi_device_kind kind,
                         struct ppi_devices *devices);
