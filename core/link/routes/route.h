/* The life cycle of a peer's links: connecting, accepting, closing and failover. */
#pragma once

#include "core/state/peer_routes.h"

/* Counts the peer's pairs, including the fallback pairs. */
static inline int ppi_all_pair_count(const struct ppi_peer *peer)
{
    return peer->routes.pair_count + peer->routes.fallback_count;
}

/* Closes the links that must be closed, and continues link setup and probing. */
void ppi_routes_progress(struct ppi_peer *peer);
/* Connects, if the route has no link and its backoff is over. Closes no link, so it is safe while a
 * rail's events are being read. With `is_race`, the peer declines if it has another link. */
void ppi_route_connect(struct ppi_route *route, bool is_race);
/* Records that the peer's lane has answered on the route. The route takes over the frames if they
 * have no link, or only a fallback link. */
void ppi_route_note_answer(struct ppi_route *route);
/* Returns the peer's first route in this state, other than `except`, or NULL. */
struct ppi_route *ppi_route_in_state(const struct ppi_peer *peer, enum ppi_route_state state,
                                     const struct ppi_route *except);
/* Whether the peer has a link that is up, or is being made. */
bool ppi_has_any_link(const struct ppi_peer *peer);
/* Frees what ppi_routes_init made. All links must be closed. */
void ppi_routes_free(struct ppi_peer *peer);

/* Whether the peer is lost and all its links are closed, so that no transfer can touch memory. */
bool ppi_peer_is_disconnected(const struct ppi_peer *peer);

/* Has the link of this epoch closed when the peer next makes progress, if the route still has that
 * link. */
void ppi_route_request_close(struct ppi_route *route, uint32_t epoch);
/* Has every link closed that can be made again, which ends the writes that are under way. */
void ppi_routes_replace_links(struct ppi_peer *peer);
/* Requests that the present link be closed, and counts a failure of the route. */
void ppi_route_fail(struct ppi_route *route, const char *reason);
/* Tells the peer that this rank has closed its end of the link of this epoch. */
void ppi_route_report_closed(struct ppi_route *route, uint32_t epoch);

/* Handles the connection events of all the lane's rails. Returns whether there were any. */
bool ppi_routes_poll_changes(pp_port *lane);
