/* Replies that the program gives on one lane, to a request that arrived on another lane. */
#pragma once

#include "core/parcels/send/payload.h"
#include "core/state/peer.h"

/* Queues a copy of the reply for the peer's lane to send. `done` runs on `lane`, as for pp_post. */
pp_status ppi_relay(pp_port *lane, struct ppi_peer *peer, const struct ppi_outgoing *reply,
                    pp_done done);
