/* The search for a link to a peer that has none, and when to give up. */
#ifndef PPI_LINK_SETUP_H
#define PPI_LINK_SETUP_H

#include "core/state/peer.h"

/* For a new peer, with its routes. */
void ppi_search_init(struct ppi_peer *peer);
/* Connects at once, for a new peer that something is to be sent to. Safe anywhere. */
void ppi_search_begin(struct ppi_peer *peer);
/* Its last link has broken. */
void ppi_search_resume(struct ppi_peer *peer);
/* That route's link has come up. */
void ppi_search_end(struct ppi_route *route);
/* That route's link broke or could not be made, and is not closed yet. pp_last_error says why. */
void ppi_search_note_failure(struct ppi_route *route, enum ppi_change_kind kind);

/* Connects what is due, and loses a peer that stays out of reach. Closes nothing. */
void ppi_search_tend(struct ppi_peer *peer);

#endif
