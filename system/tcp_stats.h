/* Reads from the kernel how far a TCP connection of this host has delivered its bytes. */
#pragma once

#include "system/interfaces.h"

struct ppi_tcp_stats {
    uint64_t bytes_acked;
    uint64_t bytes_queued; /* Written to the socket, and not yet acknowledged. */
    uint64_t progress;     /* It changes as long as the connection works in both directions. */
    bool awaits_ack;       /* Some bytes are queued, and not just because the receiver is full. */
};

/* Returns false if there is no such connection, or if the kernel does not report on it. */
bool ppi_tcp_stats_read(const union ppi_endpoint *ours, const union ppi_endpoint *theirs,
                        struct ppi_tcp_stats *stats);
