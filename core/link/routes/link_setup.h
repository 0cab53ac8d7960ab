/* The search for a link to a peer that has none, and when to give up. */
#ifndef PPI_LINK_SETUP_H
#define PPI_LINK_SETUP_H

#include "core/state/peer.h"

/* For a new peer, with its routes. */
void ppi_link_setup_init(struct ppi_peer *peer);
/* Makes the peer on first use, and begins to connect. Fails if it is lost. */
pp_status ppi_peer_connect(pp_port *lane, int rank, struct ppi_peer **reached);
/* Its last link has broken. */
void ppi_link_setup_resume(struct ppi_peer *peer);
/* That route's link has come up. */
void ppi_link_setup_end(struct ppi_route *route);
/* That route's link broke or could not be made, and is not closed yet. */
void ppi_link_setup_note_failure(struct ppi_route *route, enum ppi_change_kind kind,
                                 const char *reason);

/* Connects what is due, and loses a peer that stays out of reach. Closes nothing. */
void ppi_link_setup_progress(struct ppi_peer *peer);

#endif
