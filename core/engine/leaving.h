/* Parting from one peer, for pp_disconnect, pp_leave, and pp_close with connected peers. */
#pragma once

#include "core/state/peer.h"

/* Makes the peer refuse new work, and returns whether all that was sent to it has arrived or never
 * will. Call it again until it has. */
bool ppi_deliver_before_leaving(struct ppi_peer *peer);
/* Tells the peer not to replace the links that are about to close. The peer takes the next broken
 * link for the end, so every lane must have finished delivering. */
void ppi_tell_of_leaving(struct ppi_peer *peer);
