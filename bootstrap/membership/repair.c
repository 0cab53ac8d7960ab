/* Works out who stands in for whom. */
#include "bootstrap/membership/repair.h"

#include "bootstrap/membership/loss_notices.h"

/* PPI_NOWHERE if all at and below that place are lost. */
static uint32_t holder_of(const struct ppi_tree *tree, uint32_t place)
{
    uint32_t holder = ppi_is_lost(tree, place) ? PPI_NOWHERE : place, child;
    for (size_t i = 1; holder == PPI_NOWHERE && i < PPI_TREE_LIFELINES &&
                       ppi_tree_neighbour(tree, place, i, &child);
         i++)
        holder = holder_of(tree, child);
    return holder;
}

struct ppi_neighbours ppi_neighbours_of(const struct ppi_tree *tree, uint32_t place)
{
    struct ppi_neighbours found = {.parent = place};
    for (uint32_t held = place, next; found.parent == place; held = next) {
        for (size_t i = 1; i < PPI_TREE_LIFELINES && ppi_tree_neighbour(tree, held, i, &next);
             i++) {
            const uint32_t child = holder_of(tree, next);
            if (child != PPI_NOWHERE && child != place && found.child_count < PPI_MOST_CHILDREN)
                found.children[found.child_count++] = child;
        }
        found.parent = ppi_tree_neighbour(tree, held, PPI_TREE_PARENT, &next)
                           ? holder_of(tree, next)
                           : PPI_NOWHERE;
    }
    return found;
}
