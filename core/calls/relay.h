/* A reply that is given on one lane, to a request that came by another. */
#ifndef PPI_RELAY_H
#define PPI_RELAY_H

#include "core/parcels/send/payload.h"
#include "core/state/threads/completion.h"

/* Leaves a copy of the reply for the peer's lane to send. `done` runs on `lane`, as for pp_post. */
pp_status ppi_relay(pp_port *lane, struct ppi_peer *peer, const struct ppi_outgoing *reply,
                    pp_done done);

#endif
