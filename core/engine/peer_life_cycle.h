/* Making a peer, making progress on all of its modules, and freeing it. */
#pragma once

#include "core/state/peer.h"

/* Returns NULL if memory has run out. */
struct ppi_peer *ppi_peer_create(pp_port *lane, int rank);
/* Does whatever the peer has waiting. May run callbacks, unless the round postpones them. */
void ppi_peer_progress(struct ppi_peer *peer);
/* Tells the modules above the routes that the route's link has been closed. */
void ppi_peer_note_link_closed(struct ppi_route *route, bool was_up);
/* The peer must be lost, and must have made progress until none of its work was left. */
void ppi_peer_free(struct ppi_peer *peer);
