/* Probes and their echoes are bare headers that test one link. They have no sequence number, and
 * are never retransmitted. */
#pragma once

#include "core/state/peer.h"

/* Queues a probe behind everything that the route's link has been given. An urgent probe asks the
 * peer to probe all of its own links too. */
void ppi_probe(struct ppi_route *route, bool is_urgent);
/* Handles a probe or an echo, whose header has `word` in place of a sequence number. Returns false
 * if the word names no route. */
bool ppi_probe_take(struct ppi_peer *peer, enum ppi_frame_kind kind, uint32_t word);
/* Sends the probes and echoes that are due. */
void ppi_probes_progress(struct ppi_peer *peer);
