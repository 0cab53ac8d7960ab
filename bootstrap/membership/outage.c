/* A host has vanished if none of its addresses answers for peer_timeout while another host does. If
 * none does, it is this host that is cut off, and it must blame nobody when it returns. */
#include "bootstrap/membership/outage.h"

#include "base/bytes.h"
#include "base/units.h"
#include "bootstrap/membership/lifelines.h"
#include "bootstrap/membership/loss_notices.h"

/* Of two hosts that cannot reach each other, one waits this much longer, and is the one lost. */
#define DEFERENCE (500 * PPI_MILLISECOND)

static bool is_unreached(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline)
{
    return lifeline->connector && lifeline->answer == PPI_RACE_UNREACHED &&
           ppi_lifeline_is_remote(tree, lifeline);
}

bool ppi_is_in_outage(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline)
{
    /* A call that this process has no descriptor for counts as contact. */
    return is_unreached(tree, lifeline) &&
           tree->guard.now >= lifeline->connector->race.last_contact + PPI_ANSWER_TIME;
}

static bool is_in_touch(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline)
{
    return ppi_lifeline_is_remote(tree, lifeline) && ppi_lifeline_is_connected(lifeline);
}

/* Since when this rank has been in touch with some other host, or PPI_NEVER. */
static uint64_t in_touch_since(const struct ppi_tree *tree)
{
    uint64_t since = PPI_NEVER;
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++)
        if (is_in_touch(tree, &tree->lifelines[i]))
            since = ppi_min(since, tree->lifelines[i].up_since);
    return since;
}

bool ppi_is_in_touch_with_host(const struct ppi_tree *tree, uint32_t place)
{
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++)
        if (is_in_touch(tree, &tree->lifelines[i]) &&
            ppi_on_same_host(&tree->atlas, tree->lifelines[i].place, place))
            return true;
    return false;
}

/* A lifeline is a witness once it would have ended, had the outage been this host's own. By then
 * a host that has only just come back has also had the time to reach the other. */
static bool has_vanished(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline,
                         uint64_t in_touch)
{
    const struct ppi_guard *guard = &tree->guard;
    const struct ppi_contact_table_entry *entries = tree->atlas.by_place;
    const uint64_t silent = lifeline->connector->race.last_contact;
    const uint64_t deference =
        entries[tree->place].host > entries[lifeline->place].host ? DEFERENCE : 0;
    return guard->now >= silent + guard->peer_timeout + deference &&
           guard->now >= ppi_max(in_touch, silent) + 2 * guard->keepalive + PPI_ANSWER_TIME;
}

bool ppi_outages_judge(struct ppi_tree *tree)
{
    struct ppi_guard *guard = &tree->guard;
    const uint64_t in_touch = in_touch_since(tree);
    bool any = false, any_late = false;
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++) {
        struct ppi_lifeline *lifeline = &tree->lifelines[i];
        if (!is_unreached(tree, lifeline))
            continue;
        any = true;
        any_late |= ppi_is_in_outage(tree, lifeline);
        if (in_touch == PPI_NEVER || !has_vanished(tree, lifeline, in_touch))
            continue;
        /* A firewall may let only the other end call, and the tree can do without this one. */
        if (lifeline->is_needed || !ppi_is_in_touch_with_host(tree, lifeline->place))
            ppi_news_record(tree, lifeline->place, PPI_VANISHED);
        else if (guard->fates[lifeline->place] == PPI_DISPUTED)
            ppi_news_record(tree, lifeline->place, PPI_EXPELLED);
        else
            ppi_lifeline_drop(lifeline);
    }
    if (!any_late || in_touch != PPI_NEVER) {
        guard->alone_since = 0;
    } else if (!guard->alone_since) {
        guard->alone_since = guard->now;
        ppi_mend_want_witnesses(tree);
    } else if (guard->now >= guard->alone_since + guard->peer_timeout) {
        ppi_news_record(tree, tree->place, PPI_CUT_OFF);
    }
    return any;
}
