/* Where NUMA nodes, GPUs and NICs are in this host, as hwloc sees it. */
#ifndef PPI_TOPOLOGY_H
#define PPI_TOPOLOGY_H

#include "system/devices.h"

struct ppi_topology;
/* A point in the tree of packages, bridges and cards. It lasts as long as its topology. */
typedef const struct hwloc_obj *ppi_point;

/* Takes tens of milliseconds. hwloc reads the file HWLOC_XMLFILE instead, if that is set. */
pp_status ppi_topology_load(struct ppi_topology **loaded);
/* Accepts NULL. */
void ppi_topology_free(struct ppi_topology *topology);

/* Each returns NULL if there is none such. */
ppi_point ppi_topology_node(const struct ppi_topology *topology, unsigned node);
/* GPUs are numbered in the order of their PCI addresses. */
ppi_point ppi_topology_gpu(const struct ppi_topology *topology, unsigned ordinal);
ppi_point ppi_topology_device(const struct ppi_topology *topology, const struct ppi_device *device);

/* One more than the largest number that names one. */
unsigned ppi_topology_node_limit(const struct ppi_topology *topology);
unsigned ppi_topology_gpu_count(const struct ppi_topology *topology);

/* How many steps up from `from` lead to something that `to` is part of too. NULL is farthest. */
unsigned ppi_point_distance(ppi_point from, ppi_point to);
/* The first NUMA node that it is local to. -1 if it is as near to every one. */
int ppi_point_node(ppi_point point);

#endif
