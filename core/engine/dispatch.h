/* Control messages, which need no credit and go straight to the module that they are for. */
#pragma once

#include "core/state/peer.h"

/* Acts on the messages in a CONTROL frame. Returns false if one is malformed. */
bool ppi_dispatch_controls(struct ppi_peer *peer, const uint8_t *bytes, size_t size);

/* Gives up on a peer that has sent a malformed frame. */
void ppi_reject_frame(struct ppi_peer *peer);
