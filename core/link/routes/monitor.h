/* The watch: finds the links that have gone silent, and gives them up. */
#ifndef PPI_MONITOR_H
#define PPI_MONITOR_H

#include "core/state/peer.h"

/* Once the peer has its routes. */
void ppi_monitor_init(struct ppi_peer *peer);

/* Probes every link to the peer that is up. */
void ppi_monitor_probe_all(struct ppi_peer *peer);
/* The route has a new link, which is not up yet. */
void ppi_monitor_new_link(struct ppi_route *route);
/* The peer's lane has answered on the route: with an echo, or by making its link. */
void ppi_monitor_note_answer(struct ppi_route *route);

#endif
