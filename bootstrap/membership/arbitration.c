/* Decides which rank of a dispute is expelled. The two exchange their blame on a lifeline, and the
 * lower rank expels the one with more, or else the higher rank. A rank's blame is the number of its
 * open disputes, so one rank that reaches nobody does not take the others with it.
 *
 * Most disputes never get that far: the other rank has ended, which making the lifeline shows. */
#include "bootstrap/membership/arbitration.h"

#include "base/bytes.h"
#include "base/units.h"
#include "bootstrap/membership/lifelines.h"
#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/outage.h"

/* How long the lower rank waits for more disputes with the same cause. */
#define GATHERING_TIME (500 * PPI_MILLISECOND)
/* After this long, either rank decides without the other. */
#define DISPUTE_TIMEOUT (2 * PPI_SECOND)

#define ALL_BLAME UINT32_MAX

void ppi_dispute_open(struct ppi_tree *tree, uint32_t place, enum ppi_dispute_role role)
{
    struct ppi_guard *guard = &tree->guard;
    if (ppi_is_lost(tree, place))
        return;
    if (guard->disputed == 0 || role > guard->role)
        guard->role = role;
    guard->disputed += guard->fates[place] == PPI_ALIVE;
    guard->fates[place] = PPI_DISPUTED;
}

bool ppi_dispute_take(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                      const struct ppi_message *message)
{
    uint32_t blame;
    if (!ppi_message_is(message, PPI_BOOT_DISPUTE, &blame, sizeof blame) || !tree->guard.fates)
        return false;
    lifeline->heard_blame = blame;
    ppi_dispute_open(tree, lifeline->place, PPI_ACCUSED);
    return true;
}

/* A rank that has closed its port has nothing to lose. */
static uint32_t own_blame(const struct ppi_guard *guard)
{
    return guard->role == PPI_AT_FAULT || guard->has_closed ? ALL_BLAME : guard->disputed;
}

/* Returns the time by which to call again. */
static uint64_t settle(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    const struct ppi_guard *guard = &tree->guard;
    /* A death, an outage and a split each have a verdict of their own, which goes first. */
    const bool has_just_ended = lifeline->channel.fd >= 0 && lifeline->end;
    if (has_just_ended || ppi_is_in_outage(tree, lifeline) || lifeline->claim_count > 0) {
        lifeline->disputed_since = 0;
        return guard->now + PPI_ANSWER_TIME;
    }
    if (!lifeline->disputed_since)
        lifeline->disputed_since = guard->now;
    const uint32_t blame = own_blame(guard);
    if (ppi_lifeline_is_up(lifeline) && lifeline->said_blame != blame) {
        lifeline->said_blame = blame;
        ppi_lifeline_say(lifeline, PPI_BOOT_DISPUTE, &blame, sizeof blame);
    }
    const bool decides =
        lifeline->heard_blame && (uint32_t)tree->rank < tree->atlas.by_place[lifeline->place].rank;
    const uint64_t due = lifeline->disputed_since + (decides ? GATHERING_TIME : DISPUTE_TIMEOUT);
    if (guard->now < due)
        return due;
    /* A rank whose kernel answers for it is stopped. If not even that, this one cannot call. */
    const bool stays = decides ? blame <= lifeline->heard_blame
                               : blame != ALL_BLAME && ppi_lifeline_is_connected(lifeline);
    ppi_news_record(tree, stays ? lifeline->place : tree->place, PPI_EXPELLED);
    return guard->now;
}

uint64_t ppi_disputes_settle(struct ppi_tree *tree)
{
    const struct ppi_guard *guard = &tree->guard;
    const uint32_t size = (uint32_t)tree->size;
    const bool is_leaving = guard->disputed > 0 && guard->has_closed;
    /* A rank that is slower to close may find this one's rails gone, which is no failure. */
    if (is_leaving && guard->role == PPI_ACCUSED)
        ppi_news_record(tree, tree->place, PPI_LEFT);
    /* With no other rank left to agree with, pp_close need not wait for a verdict. */
    else if (is_leaving && guard->lost + guard->disputed == size - 1)
        ppi_news_record(tree, tree->place, PPI_EXPELLED);
    uint64_t due = PPI_NEVER;
    for (uint32_t place = 0; guard->disputed > 0 && place < size; place++) {
        if (guard->fates[place] != PPI_DISPUTED)
            continue;
        /* With no room for its lifeline, a dispute waits for the end of another. */
        ppi_mend_want(tree, place);
        struct ppi_lifeline *lifeline = ppi_lifeline_to(tree, place);
        if (lifeline)
            due = ppi_min(due, settle(tree, lifeline));
    }
    return due;
}
