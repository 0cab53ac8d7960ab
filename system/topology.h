/* Where NUMA nodes, GPUs and NICs are in this host, as hwloc sees it. */
#pragma once

#include "system/devices.h"

struct ppi_topology;
/* A package, bridge, device or other object of hwloc's tree. It lives as long as its topology. */
typedef const struct hwloc_obj *ppi_topology_object;

/* This takes tens of milliseconds. If HWLOC_XMLFILE is set, hwloc reads that file instead. */
pp_status ppi_topology_load(struct ppi_topology **loaded);
/* Accepts NULL. */
void ppi_topology_free(struct ppi_topology *topology);

/* These three return NULL if there is no such object. */
ppi_topology_object ppi_topology_node(const struct ppi_topology *topology, unsigned node);
/* GPUs are numbered in the order of their PCI addresses. */
ppi_topology_object ppi_topology_gpu(const struct ppi_topology *topology, unsigned ordinal);
ppi_topology_object ppi_topology_device(const struct ppi_topology *topology,
                                        const struct ppi_device *device);

/* Returns one more than the highest number of a NUMA node. */
unsigned ppi_topology_node_limit(const struct ppi_topology *topology);
unsigned ppi_topology_gpu_count(const struct ppi_topology *topology);

/* Returns how many steps lead up from `from` to its common ancestor with `to`. A `to` of NULL gives
 * the greatest distance. */
unsigned ppi_topology_distance(ppi_topology_object from, ppi_topology_object to);
/* Returns the first NUMA node that the object is local to, or -1 if it is equally near to all. */
int ppi_topology_node_of(ppi_topology_object object);
