/* The shape of the tree after losses. The position of a lost rank goes to the rank that holds the
 * position of its first child with a survivor in its subtree. That rule has three consequences:
 *
 * - Ranks that know the same losses agree on the shape, with no messages.
 * - A rank holds at most one position on each level.
 * - An edge between two survivors never goes away. */
#pragma once

#include "bootstrap/membership/state.h"

/* The largest job has 2^24 ranks, which fill eight levels below the root. */
enum { PPI_MAX_TREE_CHILDREN = 8 * PPI_TREE_FANOUT };

/* The ranks at the far ends of one rank's edges. */
struct ppi_tree_edges {
    int parent; /* PPI_NO_RANK at the root. */
    int children[PPI_MAX_TREE_CHILDREN];
    size_t child_count;
};

/* `rank` must not be lost. */
struct ppi_tree_edges ppi_repaired_edges(const struct ppi_detector *detector, int rank);
