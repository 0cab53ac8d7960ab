/* The called rank's half of a call. */
#ifndef PPI_REPLY_H
#define PPI_REPLY_H

#include "core/state/peer.h"

/* Tells the caller that no reply will come. It needs no credit, and cannot fail. */
void ppi_refuse(struct ppi_peer *peer, pp_call_id call, pp_status status);

#endif
