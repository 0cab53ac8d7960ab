/* Reads the records in a frame of parcels, and the pieces of an eager parcel. */
#pragma once

#include "core/state/peer.h"

/* Reads what follows the header of an accepted PARCELS or PIECE frame, and gives the frame's
 * credits back to the peer. May run callbacks. Returns false if the frame is malformed. */
bool ppi_read_parcel_frame(struct ppi_peer *peer, enum ppi_frame_kind kind, const uint8_t *bytes,
                           size_t size);
