/* Routes: the making and mending of a peer's links. */
#ifndef PPI_ROUTE_H
#define PPI_ROUTE_H

#include "core/state/peer_routes.h"

/* Closes what must be closed, and sees that the peer has a link, or is lost. */
void ppi_routes_progress(struct ppi_peer *peer);
/* Connects, if the route has no link and is due. Closes nothing, so it is safe anywhere. */
void ppi_route_connect(struct ppi_route *route, bool is_race);
/* The peer's lane has answered on this link, which takes the frames if it is the better one. */
void ppi_route_note_answer(struct ppi_route *route);
/* Whether the peer has a link that is up, or is being made. */
bool ppi_has_any_link(const struct ppi_peer *peer);
/* Frees what ppi_routes_init made. The links are closed by then. */
void ppi_routes_free(struct ppi_peer *peer);

/* Whether the peer is lost and all its links are closed, so that none can touch memory. */
bool ppi_peer_is_disconnected(const struct ppi_peer *peer);

/* Has the link of this epoch closed, if the route still has it. */
void ppi_route_request_close(struct ppi_route *route, uint32_t epoch);
/* Has the present link closed, and counts that as a failure of the route. */
void ppi_route_fail(struct ppi_route *route, const char *reason);
/* Tells the peer that our end of the link of this epoch is closed. */
void ppi_route_report_closed(struct ppi_route *route, uint32_t epoch);

/* Acts on what has happened to the links of all rails. Returns whether anything had. */
bool ppi_routes_poll_changes(pp_port *lane);

#endif
