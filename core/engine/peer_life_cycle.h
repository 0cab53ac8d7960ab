/* Making a peer, making progress on all of its modules, and freeing it. */
#pragma once

#include "core/state/peer.h"

/* Makes the peer for a rank, or for one lane of a connected peer, which may be PPI_SENDING_LANE.
 * Returns NULL if memory has run out, or if there is no such connected peer or lane. */
struct ppi_peer *ppi_peer_create(pp_port *lane, int rank, int their_lane);
/* Lets the peer's parcels be handled, once the program knows of the peer. */
void ppi_peer_admit(struct ppi_peer *peer);
/* The peer takes no new work, but the parcels that it has sent are still read. */
void ppi_peer_begin_draining(struct ppi_peer *peer, const char *reason);
/* Whether a draining peer's links may still bring parcels. It began to drain at `since`, and this
 * is the caller's `checks`-th question. */
bool ppi_peer_is_still_draining(const struct ppi_peer *peer, uint64_t since, unsigned checks);
/* Whether a callback about the peer's traffic may yet run, other than a queued completion. */
bool ppi_peer_has_callbacks_left(const struct ppi_peer *peer);
/* Does whatever the peer has waiting. May run callbacks, unless the round postpones them. */
void ppi_peer_progress(struct ppi_peer *peer);
/* Tells the modules above the routes that the route's link has been closed. */
void ppi_peer_note_link_closed(struct ppi_route *route, bool was_up);
/* The peer must be lost, and must have made progress until none of its work was left. */
void ppi_peer_free(struct ppi_peer *peer);
