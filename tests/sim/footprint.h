/* The memory for each rank of a real job, in the parts of the library that the simulator
 * replaces. */
#pragma once

#include <stddef.h>

/* Returns the bytes for each rank, where each rank has its own host with `nics` NICs on IPv4. Each
 * NIC has a verbs rail, and a tcp rail as its fallback. */
size_t footprint_of_directories(int ranks, int nics);
size_t footprint_of_bootstrap(int ranks, int nics);
