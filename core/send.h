/* What the rest of the core shares with pp_send and pp_post. */
#ifndef PPI_SEND_H
#define PPI_SEND_H

#include "core/head.h"
#include "core/peer.h"

/* Whether a pp_post from outside a callback would be accepted. */
bool ppi_has_room_to_post(const struct ppi_peer *peer);

/* Makes the peer on first use, and begins to connect. Fails if it is lost. */
pp_status ppi_reach(pp_port *lane, int rank, struct ppi_peer **peer);

/* Submits a parcel, and blocks until its memory is free again. */
pp_status ppi_send_and_wait(struct ppi_peer *peer, const struct ppi_outgoing *parcel);

#endif
