/* The progress of a TCP connection of this host, as its kernel sees it. */
#ifndef PPI_FLOW_H
#define PPI_FLOW_H

#include "system/interfaces.h"

struct ppi_flow {
    uint64_t bytes_moved; /* Acknowledged by the other host, or received from it. */
    bool is_empty;        /* That host has acknowledged all that was written. */
    bool awaits_answer;   /* Bytes are unacknowledged, and not just because its window is full. */
};

/* False if there is no such connection, or the kernel will not say. */
bool ppi_flow_read(const union ppi_endpoint *ours, const union ppi_endpoint *theirs,
                   struct ppi_flow *flow);

#endif
