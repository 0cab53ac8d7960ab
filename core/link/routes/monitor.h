/* The watch: finds the links that have gone silent, and gives them up. */
#ifndef PPI_MONITOR_H
#define PPI_MONITOR_H

#include "core/state/peer.h"

/* Once the peer has its routes. */
void ppi_watch_init(struct ppi_peer *peer);

void ppi_watch_begin(struct ppi_route *route);
/* The route's link was given something that must arrive. */
static inline void ppi_watch(struct ppi_route *route)
{
    if (PPI_UNLIKELY(!route->vigil.is_used))
        ppi_watch_begin(route);
}

/* Probes every link to the peer that is up. */
void ppi_watch_every_link(struct ppi_peer *peer);
/* The route has a new link, which is not up yet. */
void ppi_watch_new_link(struct ppi_route *route);
/* The peer's lane has answered on the route: with an echo, or by making its link. */
void ppi_watch_note_answer(struct ppi_route *route);

#endif
