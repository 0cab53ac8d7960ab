/* The descriptors that libfabric opens for links, and does not tell of. A child process must not
 * hold them: the peer would not see the link end. */
#ifndef PPI_OFI_DESCRIPTORS_H
#define PPI_OFI_DESCRIPTORS_H

#include <rdma/fabric.h>

#include "system/interfaces.h"

/* These find a descriptor, keep it from children, and return it, or -1 if there is none. `hint` is
 * as for ppi_descriptors_find. */

/* Of a tcp endpoint that has begun to connect to `peer`, or with NULL, of a listener. */
int ppi_ofi_claim_socket(struct fid *object, const union ppi_endpoint *peer, int hint);
/* One that the listener at that address has accepted, and that is not claimed yet. */
int ppi_ofi_claim_accepted(const union ppi_endpoint *listener, int hint);
/* Of the RDMA connection manager behind an event queue. All the queue's links end with it. */
int ppi_ofi_claim_manager(struct fid *events);

/* Stops the listener at that address, and ends what it has accepted. It tries every descriptor. */
void ppi_ofi_hang_up_at(const union ppi_endpoint *address);

/* Closes one of libfabric's objects, or NULL, and with it the descriptor that was claimed, or -1.
 */
void ppi_ofi_close_claimed(void *object, int fd);

#endif
