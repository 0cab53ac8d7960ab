/* An allgather over the tree: two messages on each lifeline. */
#ifndef PPI_BOOTSTRAP_ALLGATHER_H
#define PPI_BOOTSTRAP_ALLGATHER_H

#include "base/units.h"
#include "bootstrap/tree/tree.h"

/* A rank that only waits for others waits this much longer than they do, and so hears from the one
 * that knows who is missing. */
#define PPI_TREE_GRACE (3 * PPI_SECOND)

/* With the lock held. The caller spreads a failure. */
pp_status ppi_tree_allgather(struct ppi_tree *tree, const void *mine, void *everyones, size_t size,
                             uint64_t deadline);

#endif
