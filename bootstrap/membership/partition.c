/* No lifeline across a split lasts until the verdict. So a neighbour on an old lifeline is on this
 * side of any split, and is believed. On a new lifeline, claims are held for a moment, while this
 * rank calls the hosts that they name. If one of those answers, and no old lifeline has confirmed
 * its loss, the neighbour is on the other side, and it is the neighbour's host that is lost. */
#include "bootstrap/membership/partition.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/units.h"
#include "bootstrap/membership/lifelines.h"
#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/outage.h"

/* The connections across a split return up to this far apart, for ARP retries once a second. */
#define OLD_AGE (2 * PPI_SECOND)
#define HOLDING_TIME PPI_SECOND

bool ppi_claim_add(const struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                   struct ppi_boot_news claim)
{
    const size_t count = lifeline->claim_count;
    const struct ppi_contact_table_entry *entries = tree->atlas.by_place;
    /* The ranks of one host come in a row. */
    if (ppi_is_lost(tree, claim.place) ||
        (count > 0 && entries[lifeline->claims[count - 1].place].host == entries[claim.place].host))
        return true;
    struct ppi_boot_news *claims = realloc(lifeline->claims, (count + 1) * sizeof *claims);
    if (!claims)
        return false;
    claims[lifeline->claim_count++] = claim;
    lifeline->claims = claims;
    return true;
}

void ppi_claims_drop(struct ppi_lifeline *lifeline)
{
    free(lifeline->claims);
    lifeline->claims = NULL;
    lifeline->claim_count = 0;
    lifeline->claims_due = 0;
}

static bool has_claim_about(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline,
                            uint32_t place)
{
    for (size_t i = 0; i < lifeline->claim_count; i++)
        if (ppi_on_same_host(&tree->atlas, place, lifeline->claims[i].place))
            return true;
    return false;
}

static bool is_contradicted(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline)
{
    for (size_t i = 0; i < lifeline->claim_count; i++) {
        const uint32_t place = lifeline->claims[i].place;
        if (!ppi_is_lost(tree, place) && ppi_is_in_touch_with_host(tree, place))
            return true;
    }
    return has_claim_about(tree, lifeline, tree->place);
}

static void hold(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    lifeline->claims_due = tree->guard.now + HOLDING_TIME;
    ppi_mend_want(tree, lifeline->place);
    for (size_t i = 0; i < lifeline->claim_count; i++)
        ppi_mend_want(tree, lifeline->claims[i].place);
}

/* Returns false while the claims are held. */
static bool judge(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    const struct ppi_guard *guard = &tree->guard;
    const bool is_trusted = !ppi_lifeline_is_remote(tree, lifeline) ||
                            (!lifeline->claims_due && guard->now >= lifeline->up_since + OLD_AGE);
    /* The other side's hosts are found one after another, so only the first is waited for. */
    const bool is_split_known = guard->has_split && has_claim_about(tree, lifeline, tree->place);
    if (!is_trusted && !is_split_known) {
        if (!lifeline->claims_due)
            hold(tree, lifeline);
        if (guard->now < lifeline->claims_due)
            return false;
    }
    if (!is_trusted && is_contradicted(tree, lifeline)) {
        ppi_news_record(tree, lifeline->place, PPI_SPLIT);
        return true;
    }
    for (size_t i = 0; i < lifeline->claim_count; i++)
        ppi_news_record(tree, lifeline->claims[i].place, lifeline->claims[i].fate);
    return true;
}

uint64_t ppi_claims_judge(struct ppi_tree *tree)
{
    uint64_t due = PPI_NEVER;
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++) {
        struct ppi_lifeline *lifeline = &tree->lifelines[i];
        if (lifeline->claim_count == 0)
            continue;
        if (ppi_is_lost(tree, lifeline->place) || judge(tree, lifeline))
            ppi_claims_drop(lifeline);
        else
            due = ppi_min(due, lifeline->claims_due);
    }
    return due;
}
