/* Refusals, which tell a caller that its call gets no reply. */
#pragma once

#include "core/state/peer.h"

/* A refusal needs no credit, and sending one cannot fail. */
void ppi_refuse(struct ppi_peer *peer, pp_call_id call, pp_status status);
