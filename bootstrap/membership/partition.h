/* Decides whether to believe a claim: a neighbour's notice that some other host is unreachable.
 * When a network partition heals, each side makes such claims about the other side's hosts. A side
 * that believed them would lose its own members. */
#pragma once

#include "bootstrap/membership/state.h"

/* Stores the claim for ppi_claims_check. Returns false if memory is short. */
bool ppi_claim_add(const struct ppi_detector *detector, struct ppi_neighbour *sender,
                   struct ppi_loss_notice claim);
/* Declares the losses that follow from the stored claims. Returns when to call again. */
uint64_t ppi_claims_check(struct ppi_detector *detector);
