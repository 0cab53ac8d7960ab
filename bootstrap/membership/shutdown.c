/* A barrier on the tree, begun again after each loss. News travels ahead of it, so two neighbours
 * that count as many losses know the same ones, and agree on the tree's shape. */
#include "bootstrap/membership/shutdown.h"

#include "bootstrap/membership/lifelines.h"
#include "bootstrap/membership/repair.h"

void ppi_parting_begin(struct ppi_tree *tree)
{
    tree->guard.stage = tree->guard.stage == PPI_GUARDING ? PPI_PARTING : PPI_OVER;
}

static void end_job(struct ppi_tree *tree)
{
    tree->guard.stage = PPI_OVER;
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++)
        ppi_lifeline_say(&tree->lifelines[i], PPI_BOOT_OVER, NULL, 0);
}

bool ppi_parting_take(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                      const struct ppi_message *message)
{
    uint32_t losses;
    if (ppi_message_is(message, PPI_BOOT_DONE, &losses, sizeof losses)) {
        lifeline->heard_done = losses + 1;
        return true;
    }
    if (message->type == PPI_BOOT_OVER && tree->guard.stage == PPI_PARTING)
        end_job(tree);
    return message->type == PPI_BOOT_OVER;
}

void ppi_parting_tend(struct ppi_tree *tree)
{
    if (tree->guard.stage != PPI_PARTING)
        return;
    const uint32_t losses = tree->guard.lost;
    const struct ppi_neighbours neighbours = ppi_neighbours_of(tree, tree->place);
    for (size_t i = 0; i < neighbours.child_count; i++) {
        const struct ppi_lifeline *child = ppi_lifeline_to(tree, neighbours.children[i]);
        if (!child || child->heard_done != losses + 1)
            return;
    }
    if (neighbours.parent == PPI_NOWHERE) {
        end_job(tree);
        return;
    }
    struct ppi_lifeline *parent = ppi_lifeline_to(tree, neighbours.parent);
    if (parent && ppi_lifeline_is_up(parent) && parent->said_done != losses + 1) {
        parent->said_done = losses + 1;
        ppi_lifeline_say(parent, PPI_BOOT_DONE, &losses, sizeof losses);
    }
}
