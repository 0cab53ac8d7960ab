/* For `log=info`: logs which rails lead to a peer, and why no better provider does. */
#pragma once

#include "core/state/peer.h"

/* Call this once the peer has its pairs, which belong to the provider of `chosen`. */
void ppi_log_rationale(const struct ppi_peer *peer, const struct ppi_address_table *chosen);
