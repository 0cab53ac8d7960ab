/* What the layers above and below core/link/routes/ may ask of a peer's routes. */
#pragma once

#include "core/state/peer.h"

// NOLINTBEGIN(bugprone-macro-parentheses): `route` is declared here.
#define PPI_EACH_ROUTE(route, peer)                    \
    for (struct ppi_route *route = (peer)->routes.all; \
         route && route != (peer)->routes.all + (peer)->routes.count; route++)
// NOLINTEND(bugprone-macro-parentheses)

/* The count is 0 only for a peer that was lost as soon as it was made. */
static inline int ppi_route_count(const struct ppi_peer *peer)
{
    return peer->routes.count;
}

/* The pairs of NICs that lead to the peer, without those of a fallback. */
static inline int ppi_pair_count(const struct ppi_peer *peer)
{
    return peer->routes.pair_count;
}

/* Returns NULL if the peer has no route of that id. */
static inline struct ppi_route *ppi_route_find(const struct ppi_peer *peer, unsigned id)
{
    return id < (unsigned)peer->routes.count ? &peer->routes.all[id] : NULL;
}

/* A rail of the best provider that reaches the peer. Its capabilities and sizes decide how parcels
 * and accesses are sent. */
static inline struct ppi_rail *ppi_main_rail(const struct ppi_peer *peer)
{
    assert(peer->routes.count > 0);
    return peer->routes.all->rail;
}

static inline bool ppi_route_is_up(const struct ppi_route *route)
{
    assert((route->state == PPI_ROUTE_IDLE) == !route->link);
    return route->state == PPI_ROUTE_UP;
}

/* Whether the route's link is up, and is not about to be closed. */
static inline bool ppi_route_is_ready(const struct ppi_route *route)
{
    return ppi_route_is_up(route) && !route->must_close;
}

/* Whether the route still has the link of that epoch. */
static inline bool ppi_route_has_link(const struct ppi_route *route, uint32_t epoch)
{
    return route->link && route->epoch == epoch;
}

static inline bool ppi_has_ever_had_link(const struct ppi_peer *peer)
{
    return peer->monitor.was_ever_answered;
}

/* Sets the timer for the link monitor's next check of the peer, unless it is set already. */
void ppi_monitor_schedule(struct ppi_peer *peer);

/* Tells the link monitor that the route's link was given something that must arrive. */
static inline void ppi_monitor_note_send(struct ppi_route *route)
{
    if (PPI_LIKELY(route->health.is_used))
        return;
    route->health.is_used = true;
    ppi_monitor_schedule(route->peer);
}

/* The link monitor checks a peer this many times in each `rail_timeout`. */
enum { PPI_CHECKS_A_TIMEOUT = 4 };

/* Whether short chunks should travel in frames. That needs frames longer than a page, and uses
 * only one link. Otherwise the sender packs such chunks into one payload, which is striped. */
static inline bool ppi_peer_suits_pulls(const struct ppi_peer *peer)
{
    return peer->piece_size > PPI_FRAME_SIZE && peer->routes.pair_count == 1 &&
           !ppi_main_rail(peer)->caps.holds_buffers;
}
