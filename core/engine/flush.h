/* Waiting for what was queued to leave. */
#ifndef PPI_FLUSH_H
#define PPI_FLUSH_H

#include "core/state/peer.h"

/* Blocks until all but `slack` credits' worth of the frames queued so far are on a link. What
 * handlers queue meanwhile is not waited for. Fails if the peer is lost. */
pp_status ppi_await_departure(struct ppi_peer *peer, uint32_t slack, const char *caller);

/* Queues the open frame, and sends all that can leave. */
void ppi_flush_begin(struct ppi_peer *peer);

/* Whether a frame for the peer is open, or waits for a link, a credit or room. */
bool ppi_peer_has_unsent_frames(const struct ppi_peer *peer);
/* Whether nothing for the peer is left here: no frame, rendezvous or unsent access. */
bool ppi_peer_is_flushed(const struct ppi_peer *peer);

#endif
