/* Link setup: gets a link to a peer that has none, and loses the peer if that takes too long. */
#pragma once

#include "core/state/peer.h"

/* Begins the setup for a new peer, which has its routes already. */
void ppi_link_setup_init(struct ppi_peer *peer);
/* Returns the peer in `reached`. On first use, makes the peer and begins to connect. Fails if the
 * peer is draining or lost. */
pp_status ppi_peer_connect(pp_port *lane, int rank, struct ppi_peer **reached);
/* Begins the setup again, because the peer's last link has broken. */
void ppi_link_setup_resume(struct ppi_peer *peer);
/* Ends the setup, because the route's link has come up. */
void ppi_link_setup_end(struct ppi_route *route);
/* Records that the route's link broke or could not be made. Call this before closing the link. */
void ppi_link_setup_note_failure(struct ppi_route *route, enum ppi_change_kind kind,
                                 const char *reason);

/* Connects the routes that are due, and loses a peer that stays unreachable. Closes no link. */
void ppi_link_setup_progress(struct ppi_peer *peer);
