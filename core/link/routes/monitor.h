/* The link monitor finds the links that have gone silent, and fails them so that the traffic fails
 * over to another link. */
#pragma once

#include "core/state/peer.h"

/* Call this once the peer has its routes. */
void ppi_monitor_init(struct ppi_peer *peer);

/* Probes every link to the peer that is up and has no probe outstanding. */
void ppi_monitor_probe_all(struct ppi_peer *peer);
/* Begins to monitor the route's new link, which is not up yet. */
void ppi_monitor_new_link(struct ppi_route *route);
/* Records that the peer's lane has answered on the route, with an echo or by completing the
 * link. */
void ppi_monitor_note_answer(struct ppi_route *route);
