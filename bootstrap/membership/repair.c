/* Works out which rank holds each position of the repaired tree. */
#include "bootstrap/membership/repair.h"

/* Returns PPI_NO_RANK if there is no such position, or no survivor in its subtree. */
static int holder_of(const struct ppi_detector *detector, uint32_t position)
{
    if (position == PPI_NO_POSITION)
        return PPI_NO_RANK;
    const int original = detector->config.contacts->rank_at[position];
    int holder = ppi_is_declared_lost(detector, original) ? PPI_NO_RANK : original;
    for (size_t edge = 1; holder == PPI_NO_RANK && edge < PPI_TREE_EDGES; edge++)
        holder = holder_of(detector, ppi_tree_neighbour(detector->config.size, position, edge));
    return holder;
}

struct ppi_tree_edges ppi_repaired_edges(const struct ppi_detector *detector, int rank)
{
    assert(!ppi_is_declared_lost(detector, rank));
    const int size = detector->config.size;
    struct ppi_tree_edges edges = {.parent = rank};
    /* Climbs through the positions that the rank holds, starting from its own. */
    for (uint32_t held = detector->config.contacts->by_rank[rank].position; edges.parent == rank;) {
        for (size_t edge = 1; edge < PPI_TREE_EDGES; edge++) {
            const int child = holder_of(detector, ppi_tree_neighbour(size, held, edge));
            if (child != PPI_NO_RANK && child != rank && edges.child_count < PPI_MAX_TREE_CHILDREN)
                edges.children[edges.child_count++] = child;
        }
        held = ppi_tree_neighbour(size, held, PPI_TREE_PARENT);
        edges.parent = holder_of(detector, held);
    }
    return edges;
}
