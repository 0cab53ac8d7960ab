/* The end of a job. No rank lets go of its lifelines until all have closed their ports, so one that
 * is missing before then is always lost, and those that still close go on hearing of losses. */
#ifndef PPI_BOOTSTRAP_SHUTDOWN_H
#define PPI_BOOTSTRAP_SHUTDOWN_H

#include "bootstrap/tree/tree.h"

/* This rank has closed its port. The guard's stage becomes PPI_OVER once it may go. */
void ppi_parting_begin(struct ppi_tree *tree);
/* False if the message is none of its business, or malformed. */
bool ppi_parting_take(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                      const struct ppi_message *message);
/* With the tree mended and the news told. */
void ppi_parting_tend(struct ppi_tree *tree);

#endif
