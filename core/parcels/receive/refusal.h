/* Refusals, which tell a caller that its call gets no reply. */
#pragma once

#include "core/state/peer.h"

/* A refusal needs no credit, and sending one cannot fail. */
void ppi_refuse(struct ppi_peer *peer, pp_call_id call, pp_status status);
/* The same, with up to PPI_LONGEST_REFUSAL bytes of the program's reason. */
void ppi_refuse_because(struct ppi_peer *peer, pp_call_id call, pp_status status, const char *why);
