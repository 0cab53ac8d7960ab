/* Finds the file descriptors that libfabric opens for links and does not expose. A child process
 * must not inherit them, or the peer would not see the link end. */
#pragma once

#include <rdma/fabric.h>

#include "system/interfaces.h"

/* To claim a descriptor is to find it and to keep it from child processes. Each of these three
 * functions returns the descriptor, or -1 if there is none. `hint` is as for
 * ppi_descriptors_find. */

/* Claims the socket of a tcp endpoint that has begun to connect to `peer`. If `peer` is NULL,
 * claims the socket of a listener. */
int ppi_ofi_claim_socket(struct fid *object, const union ppi_endpoint *peer, int hint);
/* Claims a socket that the listener at that address has accepted, and that is not claimed yet. */
int ppi_ofi_claim_accepted(const union ppi_endpoint *listener, int hint);
/* Claims the RDMA CM's descriptor behind an event queue. All the queue's links end when it
 * closes. */
int ppi_ofi_claim_manager(struct fid *events);

/* Shuts down the listener at that address, and the sockets that it has accepted. This scans every
 * descriptor of the process. */
void ppi_ofi_shut_down_sockets_at(const union ppi_endpoint *address);

/* Closes a libfabric object, which closes the claimed descriptor `fd`. The object may be NULL, and
 * `fd` may be -1. */
void ppi_ofi_close_claimed(void *object, int fd);
