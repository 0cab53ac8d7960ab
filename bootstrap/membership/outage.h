/* What it means that another host does not answer. */
#ifndef PPI_BOOTSTRAP_OUTAGE_H
#define PPI_BOOTSTRAP_OUTAGE_H

#include "bootstrap/tree/tree.h"

/* Whether the lifeline is being made, and the far end's host does not answer. */
bool ppi_is_in_outage(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline);
/* Whether the host of `place` is another one, and answers on some lifeline. */
bool ppi_is_in_touch_with_host(const struct ppi_tree *tree, uint32_t place);

/* Records the losses that are due. Returns whether any host is in doubt, and so whether to call
 * again in a moment. */
bool ppi_outages_judge(struct ppi_tree *tree);

#endif
