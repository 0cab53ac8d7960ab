/* What pp_send does when its parcel cannot leave. */
#ifndef PPI_BACKPRESSURE_H
#define PPI_BACKPRESSURE_H

#include "core/state/peer.h"

void ppi_backpressure_init(struct ppi_backpressure *backpressure);

/* After a parcel was queued by copy, and could not leave. It makes progress, and blocks if the peer
 * is far behind. In a callback it does nothing. */
pp_status ppi_hold_back(struct ppi_peer *peer, const char *caller);

/* For a pass: whether to leave the peer's open frame to fill. If so, it is tended again later. */
bool ppi_backpressure_spares(struct ppi_peer *peer);

/* Blocks until all but `slack` credits' worth of the frames queued so far are on a link. What
 * handlers queue meanwhile is not waited for. Fails if the peer is lost. */
pp_status ppi_await_departure(struct ppi_peer *peer, uint32_t slack, const char *caller);

#endif
