/* The shape of the tree once ranks are lost. A lost rank's place is held by whoever holds that of
 * its first child with a survivor below it. Ranks that know the same losses agree on that, nobody
 * holds more than one place on each level, and an edge between two survivors never goes away. */
#ifndef PPI_BOOTSTRAP_REPAIR_H
#define PPI_BOOTSTRAP_REPAIR_H

#include "bootstrap/tree/tree.h"

/* Eight children on each of the levels that 2^24 ranks fill. */
enum { PPI_MOST_CHILDREN = 8 * PPI_TREE_FANOUT };

struct ppi_neighbours {
    uint32_t parent; /* PPI_NOWHERE at the top. */
    uint32_t children[PPI_MOST_CHILDREN];
    size_t child_count;
};

/* Of a rank that is not lost. All are given by their own places. */
struct ppi_neighbours ppi_neighbours_of(const struct ppi_tree *tree, uint32_t place);

#endif
