/* Keeps the table of lifelines. Both ends of an edge try to make it, since either may be the only
 * one that knows of the loss, or the only one left. */
#include "bootstrap/membership/lifelines.h"

#include <errno.h>

#include "base/units.h"
#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/partition.h"
#include "bootstrap/membership/repair.h"
#include "system/net/connector.h"

/* Each reason for a lifeline has room that the lesser ones cannot take. */
enum { FOR_DOUBTS = 12, FOR_BYPASSES = FOR_DOUBTS + 12, WITNESSES = 8 };

struct ppi_lifeline *ppi_lifeline_to(struct ppi_tree *tree, uint32_t place)
{
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++)
        if (tree->lifelines[i].place == place)
            return &tree->lifelines[i];
    return NULL;
}

/* The tree's first edges keep their entries, where an abort looks for them. NULL if all is full. */
static struct ppi_lifeline *find_or_add(struct ppi_tree *tree, uint32_t place)
{
    struct ppi_lifeline *lifeline = ppi_lifeline_to(tree, place);
    for (size_t i = PPI_TREE_LIFELINES; i < PPI_ALL_LIFELINES && !lifeline; i++) {
        if (tree->lifelines[i].place == PPI_NOWHERE) {
            lifeline = &tree->lifelines[i];
            lifeline->place = place;
        }
    }
    return lifeline;
}

void ppi_lifeline_close(struct ppi_lifeline *lifeline)
{
    ppi_channel_close(&lifeline->channel);
    ppi_connector_free(lifeline->connector);
    lifeline->connector = NULL;
    lifeline->end = ECONNRESET;
    lifeline->told = lifeline->unheard = 0;
    lifeline->bypassed = lifeline->said_done = lifeline->heard_done = 0;
    lifeline->said_blame = lifeline->heard_blame = 0;
}

void ppi_lifeline_drop(struct ppi_lifeline *lifeline)
{
    ppi_lifeline_close(lifeline);
    lifeline->place = PPI_NOWHERE;
    lifeline->is_needed = false;
    lifeline->wanted_until = lifeline->disputed_since = 0;
    ppi_claims_drop(lifeline);
}

static void need(struct ppi_tree *tree, uint32_t place)
{
    struct ppi_lifeline *lifeline = find_or_add(tree, place);
    /* There is room for all that can be needed, once the others make way. */
    for (size_t i = PPI_TREE_LIFELINES; !lifeline; i++) {
        if (!tree->lifelines[i].is_needed)
            ppi_lifeline_drop(&tree->lifelines[i]);
        lifeline = find_or_add(tree, place);
    }
    lifeline->is_needed = true;
}

void ppi_mend_shape(struct ppi_tree *tree)
{
    if (tree->guard.mended == tree->guard.lost)
        return;
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++) {
        struct ppi_lifeline *lifeline = &tree->lifelines[i];
        if (lifeline->place == PPI_NOWHERE || !ppi_is_lost(tree, lifeline->place))
            continue;
        if (ppi_lifeline_is_up(lifeline))
            ppi_news_dismiss(tree, &lifeline->channel, lifeline->place);
        ppi_lifeline_drop(lifeline);
    }
    const struct ppi_neighbours neighbours = ppi_neighbours_of(tree, tree->place);
    if (neighbours.parent != PPI_NOWHERE)
        need(tree, neighbours.parent);
    for (size_t i = 0; i < neighbours.child_count; i++)
        need(tree, neighbours.children[i]);
    tree->guard.mended = tree->guard.lost;
}

static void want(struct ppi_tree *tree, uint32_t place, size_t most)
{
    if (place == PPI_NOWHERE || place == tree->place || ppi_is_lost(tree, place))
        return;
    size_t wanted = 0;
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++)
        wanted += tree->lifelines[i].wanted_until && !tree->lifelines[i].is_needed;
    struct ppi_lifeline *lifeline =
        wanted < most ? find_or_add(tree, place) : ppi_lifeline_to(tree, place);
    /* The thread alone knows the time, and puts it in. */
    if (lifeline)
        lifeline->wanted_until = PPI_NEVER;
}

void ppi_mend_want(struct ppi_tree *tree, uint32_t place)
{
    want(tree, place, FOR_DOUBTS);
}

static bool has_lifeline_to_host(const struct ppi_tree *tree, uint32_t place)
{
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++)
        if (tree->lifelines[i].place != PPI_NOWHERE &&
            ppi_on_same_host(&tree->atlas, tree->lifelines[i].place, place))
            return true;
    return false;
}

/* From all over the job, so that they are not likely to have failed together. */
void ppi_mend_want_witnesses(struct ppi_tree *tree)
{
    const uint64_t size = (uint64_t)tree->size;
    for (uint64_t i = 0; i < WITNESSES; i++) {
        for (uint64_t step = 0; step < size; step++) {
            const uint32_t place = (uint32_t)((tree->place + i * size / WITNESSES + step) % size);
            if (!ppi_is_lost(tree, place) && !ppi_on_same_host(&tree->atlas, tree->place, place) &&
                !has_lifeline_to_host(tree, place)) {
                want(tree, place, FOR_BYPASSES + WITNESSES);
                break;
            }
        }
    }
}

void ppi_mend_bypass(struct ppi_tree *tree, const struct ppi_lifeline *lifeline)
{
    const struct ppi_neighbours neighbours = ppi_neighbours_of(tree, lifeline->place);
    want(tree, neighbours.parent, FOR_BYPASSES);
    for (size_t i = 0; i < neighbours.child_count; i++)
        want(tree, neighbours.children[i], FOR_BYPASSES);
}

void ppi_mend_adopt(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                    struct ppi_channel channel)
{
    ppi_lifeline_close(lifeline);
    lifeline->channel = channel;
    lifeline->end = 0;
    lifeline->up_since = tree->guard.now;
    lifeline->is_taut = false;
}

/* A caller that gets no answer tries again. */
void ppi_mend_accept(struct ppi_tree *tree, struct ppi_channel *channel, uint32_t place)
{
    if (!ppi_tree_is_guarded(tree) || tree->abort_heard || place >= (uint32_t)tree->size ||
        place == tree->place)
        return;
    if (ppi_is_lost(tree, place)) {
        ppi_channel_say(channel, PPI_BOOT_ATTACHED, NULL, 0);
        ppi_news_dismiss(tree, channel, place);
        return;
    }
    struct ppi_lifeline *lifeline = find_or_add(tree, place);
    /* When two requests cross, that of the lower place wins. */
    if (!lifeline || (lifeline->connector && lifeline->connector->requester && tree->place < place))
        return;
    ppi_channel_say(channel, PPI_BOOT_ATTACHED, NULL, 0);
    ppi_mend_adopt(tree, lifeline, ppi_channel_take(channel));
}
