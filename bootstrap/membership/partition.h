/* Whether to believe a neighbour's claim that some host is out of reach. When a split network
 * heals, each side makes such claims about the other, and neither may believe them. */
#ifndef PPI_BOOTSTRAP_PARTITION_H
#define PPI_BOOTSTRAP_PARTITION_H

#include "bootstrap/tree/tree.h"

/* Keeps the claim for ppi_claims_judge. False if memory has run out. */
bool ppi_claim_add(const struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                   struct ppi_boot_news claim);
void ppi_claims_drop(struct ppi_lifeline *lifeline);
/* Records the losses that follow from the claims. Returns the time by which to call again. */
uint64_t ppi_claims_judge(struct ppi_tree *tree);

#endif
