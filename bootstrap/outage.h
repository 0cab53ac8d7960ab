/* What it means that another host does not answer. */
#ifndef PPI_OUTAGE_H
#define PPI_OUTAGE_H

#include "bootstrap/tree.h"

/* Records the losses that are due. Returns whether any host is in doubt, and so whether to call
 * again in a moment. */
bool ppi_outages_judge(struct ppi_tree *tree);

#endif
