/* Control messages, which need no credit and go straight to the module that they are for. */
#ifndef PPI_DISPATCH_H
#define PPI_DISPATCH_H

#include "core/state/peer.h"

/* Acts on the messages in a CONTROL frame. Returns false if one is malformed. */
bool ppi_dispatch_controls(struct ppi_peer *peer, const uint8_t *bytes, size_t size);

#endif
