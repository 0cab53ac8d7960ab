/* A dispute is between two ranks that both run, of which one has lost the other on a lane. They
 * cannot both stay, so one is expelled, and is then lost to every rank. */
#ifndef PPI_BOOTSTRAP_ARBITRATION_H
#define PPI_BOOTSTRAP_ARBITRATION_H

#include "bootstrap/tree/tree.h"

/* Harmless to repeat. */
void ppi_dispute_open(struct ppi_tree *tree, uint32_t place, enum ppi_dispute_role role);
/* False if the message is none of its business, or malformed. */
bool ppi_dispute_take(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                      const struct ppi_message *message);
/* Settles the disputes that are due. Returns the time by which to call again. */
uint64_t ppi_disputes_settle(struct ppi_tree *tree);

#endif
