/* Routes: the making and mending of a peer's links. */
#ifndef PPI_ROUTE_H
#define PPI_ROUTE_H

#include "core/state/peer.h"

/* Closes what must be closed, and sees that the peer has a link, or is lost. */
void ppi_routes_tend(struct ppi_peer *peer);
/* Connects, if the route has no link and is due. Closes nothing, so it is safe anywhere. */
void ppi_route_connect(struct ppi_route *route, bool is_search);
/* The peer's lane has answered on this link, which takes the frames if it is the better one. */
void ppi_route_note_answer(struct ppi_route *route);
/* One of the peer's links that is up, or NULL. */
struct ppi_link *ppi_any_link_up(const struct ppi_peer *peer);

/* Whether the peer is lost and all its links are closed, so that none can touch memory. */
bool ppi_routes_are_cut(const struct ppi_peer *peer);

/* NULL if the peer has no route of that id. */
struct ppi_route *ppi_route_find(struct ppi_peer *peer, unsigned id);
/* Has the link of this epoch closed, if the route still has it. */
void ppi_route_condemn(struct ppi_route *route, uint32_t epoch);
/* The same for its present link, as one that failed. pp_last_error says why. */
void ppi_route_give_up(struct ppi_route *route);
/* Tells the peer that our end of the link of this epoch is closed. */
void ppi_route_report_closed(struct ppi_route *route, uint32_t epoch);

/* Acts on what has happened to the links of all rails. Returns whether anything had. */
bool ppi_routes_follow_changes(pp_port *lane);

#endif
