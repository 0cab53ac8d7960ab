/* What the parts that the simulator stands in for keep of each rank of a real job. */
#ifndef SIM_FOOTPRINT_H
#define SIM_FOOTPRINT_H

#include <stddef.h>

/* In bytes a rank, for ranks that each have a host of their own, with so many NICs on IPv4. Each
 * NIC has a verbs rail, and a tcp rail behind it. */
size_t footprint_of_directories(int ranks, int nics);
size_t footprint_of_bootstrap(int ranks, int nics);

#endif
