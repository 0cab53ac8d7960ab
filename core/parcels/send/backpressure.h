/* Backpressure: what pp_send does when its parcel cannot leave. */
#pragma once

#include "core/state/peer.h"

void ppi_backpressure_init(struct ppi_backpressure *backpressure);

/* Call this after a parcel was copied and queued, and could not leave. Makes progress, and blocks
 * if the outbox is backed up. Does nothing in a callback. */
pp_status ppi_backpressure_apply(struct ppi_peer *peer, const char *caller);

/* Whether this progress round should leave the peer's open frame to fill. If so, the peer is
 * scheduled again later. */
bool ppi_backpressure_delays_flush(struct ppi_peer *peer);
