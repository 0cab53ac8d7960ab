/* What the rest of the core shares with pp_send and pp_post. */
#ifndef PPI_SEND_H
#define PPI_SEND_H

#include "core/peer.h"

/* Whether a pp_post from outside a callback would be accepted. */
bool ppi_has_room_to_post(const struct ppi_peer *peer);

/* Makes the peer on first use, and begins to connect. Fails if it is lost. */
pp_status ppi_reach(pp_port *lane, int rank, struct ppi_peer **reached);

#endif
