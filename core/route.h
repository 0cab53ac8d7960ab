/* Routes: which rails lead to a peer, and the making and mending of their links. */
#ifndef PPI_ROUTE_H
#define PPI_ROUTE_H

#include "core/peer.h"

bool ppi_rail_reaches(const pp_port *lane, int rail_index, int rank);
/* The most preferred rail that reaches a rank, or NULL. */
const struct ppi_rail *ppi_route_choose(const pp_port *lane, int rank);

/* Gives a new peer a route for each rail of the chosen provider. */
void ppi_routes_init(struct ppi_peer *peer);
/* Connects each route that has no link and is due. Closes nothing, so it is safe anywhere. */
void ppi_routes_connect(struct ppi_peer *peer);
/* Closes what must be closed, connects, and loses a peer that stays out of reach. */
void ppi_routes_tend(struct ppi_peer *peer);

/* Whether the peer is lost and all its links are closed, so that none can touch memory. */
bool ppi_routes_are_cut(const struct ppi_peer *peer);

/* NULL if the peer has no route on that rail. */
struct ppi_route *ppi_route_find(struct ppi_peer *peer, unsigned rail_index);
/* Has the link of this epoch closed, if the route still has it. */
void ppi_route_condemn(struct ppi_route *route, uint32_t epoch);
/* Tells the peer that our end of the link of this epoch is closed. */
void ppi_route_report_closed(struct ppi_route *route, uint32_t epoch);

/* Acts on what has happened to the links of all rails. Returns whether anything had. */
bool ppi_routes_follow_changes(pp_port *lane);

#endif
