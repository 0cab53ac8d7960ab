/* The end of a lifeline proves nothing, so the rank is called again. It has ended if its port is
 * closed, and outage.c decides what silence means. */
#include "bootstrap/membership/detector.h"

#include <stdlib.h>
#include <sys/socket.h>

#include "bootstrap/membership/arbitration.h"
#include "bootstrap/membership/lifelines.h"
#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/outage.h"
#include "bootstrap/membership/partition.h"
#include "bootstrap/membership/reconnect.h"
#include "bootstrap/membership/shutdown.h"
#include "system/deadline.h"
#include "system/net/connector.h"

/* For which a lifeline is kept that the tree does not need. */
#define A_MOMENT (2 * PPI_SECOND)
#define RETRY (100 * PPI_MILLISECOND)

enum { PROBES_IN_A_TIMEOUT = 10, LONGEST_KEEPALIVE_SECONDS = 60 };

pp_status ppi_guard_prepare(struct ppi_tree *tree, struct ppi_boot_contact *listings)
{
    struct ppi_guard *guard = &tree->guard;
    pp_status status = ppi_contact_table_make(&tree->atlas, listings, (size_t)tree->size);
    if (status != PP_OK)
        return status;
    guard->losses = calloc((size_t)tree->size, sizeof *guard->losses);
    guard->fates = guard->losses ? calloc((size_t)tree->size, sizeof *guard->fates) : NULL;
    if (!guard->fates)
        return ppi_out_of_memory("the job's addresses");

    for (size_t i = 0; i < PPI_TREE_LIFELINES; i++) {
        uint32_t place;
        tree->lifelines[i].is_needed = ppi_tree_neighbour(tree, tree->place, i, &place);
        tree->lifelines[i].place = tree->lifelines[i].is_needed ? place : PPI_NOWHERE;
    }
    /* Not every launcher shows beforehand that a job is on one host. */
    if (tree->atlas.host_count == 1)
        setsockopt(tree->listener.fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo");
    /* The kernel counts in whole seconds. */
    guard->peer_timeout = tree->settings->peer_timeout;
    const uint64_t seconds = guard->peer_timeout / PROBES_IN_A_TIMEOUT / PPI_SECOND;
    guard->keepalive = ppi_min(ppi_max(seconds, 1), LONGEST_KEEPALIVE_SECONDS) * PPI_SECOND;
    /* An allgather cannot change lifelines, so until the last one each has to outlast an outage,
     * and a pause between TCP's tries that may be as long. */
    for (size_t i = 0; i < PPI_TREE_LIFELINES; i++)
        if (ppi_lifeline_is_remote(tree, &tree->lifelines[i]))
            ppi_channel_keep_alive(&tree->lifelines[i].channel, guard->keepalive,
                                   2 * (guard->peer_timeout + guard->keepalive));
    return PP_OK;
}

void ppi_guard_begin(struct ppi_tree *tree, ppi_loss_reporter report, void *context)
{
    tree->guard.stage = PPI_GUARDING;
    tree->guard.report = report;
    tree->guard.context = context;
    if (*tree->failure)
        ppi_tree_pass_on_failure(tree);
}

void ppi_guard_give_up(struct ppi_tree *tree)
{
    /* The thread stays, for an abort. */
    tree->guard.stage = PPI_NOT_GUARDING;
    if (!tree->guard.fates)
        return;
    ppi_tree_spread_failure(tree, PP_ERR_BOOTSTRAP);
    const struct ppi_boot_news news = {tree->place, PPI_GAVE_UP};
    for (size_t i = 0; i < PPI_ALL_LIFELINES; i++) {
        struct ppi_lifeline *lifeline = &tree->lifelines[i];
        if (!ppi_lifeline_is_up(lifeline) || ppi_is_lost(tree, lifeline->place))
            continue;
        /* The cause goes first, so that it is the one that the others name. */
        ppi_news_tell(tree, lifeline);
        ppi_lifeline_say(lifeline, PPI_BOOT_NEWS, &news, sizeof news);
    }
}

void ppi_guard_doubt(struct ppi_tree *tree, int rank)
{
    if (tree->guard.stage == PPI_GUARDING && rank != tree->rank)
        ppi_mend_want(tree, tree->atlas.place_of_rank[rank]);
}

void ppi_guard_note_loss(struct ppi_tree *tree, int rank, bool is_own_fault)
{
    if (tree->guard.stage == PPI_GUARDING && rank != tree->rank)
        ppi_dispute_open(tree, tree->atlas.place_of_rank[rank],
                         is_own_fault ? PPI_AT_FAULT : PPI_ACCUSER);
}

/* ---- Making lifelines ---- */

static void reconnect(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    const struct ppi_boot_contact listing = ppi_contact_table_get(&tree->atlas, lifeline->place);
    const struct ppi_credentials credentials = ppi_tree_credentials(tree, listing.rank);
    const uint64_t keepalive = ppi_lifeline_is_remote(tree, lifeline) ? tree->guard.keepalive : 0;
    ppi_lifeline_close(lifeline);
    lifeline->connector = ppi_reconnect(&listing, &credentials,
                                        (struct ppi_boot_attach){(uint32_t)tree->rank, tree->place},
                                        keepalive, tree->guard.now);
    lifeline->answer = PPI_RACE_UNREACHED;
    lifeline->late_at = tree->guard.now + PPI_ANSWER_TIME;
}

static void keep_up(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    if (lifeline->wanted_until == PPI_NEVER)
        lifeline->wanted_until = tree->guard.now + A_MOMENT;
    if (ppi_lifeline_is_up(lifeline) || ppi_is_lost(tree, lifeline->place) ||
        lifeline->claim_count > 0)
        return;
    if (!lifeline->is_needed && !lifeline->wanted_until)
        ppi_lifeline_drop(lifeline);
    else if (!lifeline->connector)
        reconnect(tree, lifeline);
    if (!lifeline->connector)
        return;
    if (lifeline->answer != PPI_RACE_CONNECTED)
        lifeline->up_since = tree->guard.now;
    struct ppi_channel channel;
    lifeline->answer = ppi_connector_advance(lifeline->connector, tree->guard.now, &channel);
    if (lifeline->answer == PPI_RACE_WON)
        ppi_mend_adopt(tree, lifeline, channel);
    else if (lifeline->answer == PPI_RACE_LOST)
        ppi_news_record(tree, lifeline->place, PPI_ENDED);
}

/* Not while a neighbour takes its time over the last table of addresses. */
static void make_taut(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    if (lifeline->is_taut || !ppi_lifeline_is_up(lifeline) ||
        ppi_channel_has_unsent_bytes(&lifeline->channel))
        return;
    lifeline->is_taut = true;
    if (ppi_lifeline_is_remote(tree, lifeline))
        ppi_channel_keep_alive(&lifeline->channel, tree->guard.keepalive,
                               2 * tree->guard.keepalive);
}

static bool may_be_late(const struct ppi_tree *tree, const struct ppi_lifeline *lifeline)
{
    return (lifeline->connector || lifeline->unheard) && lifeline->bypassed != tree->guard.lost + 1;
}

/* Returns whether it has asked for more lifelines. */
static bool bypass_if_late(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    if (!lifeline->connector && !lifeline->unheard)
        lifeline->bypassed = 0;
    if (!may_be_late(tree, lifeline) || tree->guard.now < lifeline->late_at ||
        ppi_is_lost(tree, lifeline->place))
        return false;
    lifeline->bypassed = tree->guard.lost + 1;
    ppi_mend_bypass(tree, lifeline);
    return true;
}

/* ---- Each turn of the thread ---- */

static uint64_t watch(struct ppi_tree *tree, struct ppi_lifeline *lifeline, bool needs_witnesses,
                      struct pollfd *fds, size_t *count)
{
    const uint64_t now = tree->guard.now;
    const bool is_passing = lifeline->wanted_until && !lifeline->is_needed && !needs_witnesses;
    if (is_passing && now >= lifeline->wanted_until) {
        ppi_lifeline_drop(lifeline);
        return now;
    }
    uint64_t due = is_passing ? lifeline->wanted_until : PPI_NEVER;
    if (may_be_late(tree, lifeline))
        due = ppi_min(due, lifeline->late_at);
    if (lifeline->connector)
        return ppi_min(due, ppi_connector_watch(lifeline->connector, fds, count));
    if (!ppi_lifeline_is_up(lifeline) || !lifeline->is_taut)
        due = ppi_min(due, now + RETRY);
    if (ppi_lifeline_is_up(lifeline) && lifeline >= &tree->lifelines[PPI_TREE_LIFELINES])
        fds[(*count)++] = (struct pollfd){.fd = lifeline->channel.fd, .events = POLLIN};
    return due;
}

uint64_t ppi_guard_tend(struct ppi_tree *tree, struct pollfd *fds, size_t *count)
{
    struct ppi_guard *guard = &tree->guard;
    if (!guard->fates || !ppi_tree_is_guarded(tree))
        return PPI_NEVER;
    struct ppi_lifeline *const first = tree->lifelines, *const end = first + PPI_ALL_LIFELINES;
    uint64_t due = ppi_claims_judge(tree);
    due = ppi_min(due, ppi_disputes_settle(tree));
    ppi_mend_shape(tree);
    /* Before the program hears, for it may well exit. */
    for (struct ppi_lifeline *each = first; each < end; each++)
        ppi_news_tell(tree, each);
    ppi_news_report(tree);
    ppi_parting_tend(tree);

    bool has_changed = false;
    for (struct ppi_lifeline *each = first; each < end; each++) {
        if (each->place == PPI_NOWHERE)
            continue;
        const bool was_up = ppi_lifeline_is_up(each);
        keep_up(tree, each);
        make_taut(tree, each);
        has_changed |= ppi_lifeline_is_up(each) != was_up || bypass_if_late(tree, each);
    }
    const bool any_in_doubt = ppi_outages_judge(tree);
    for (struct ppi_lifeline *each = first; each < end; each++)
        if (each->place != PPI_NOWHERE)
            due = ppi_min(due, watch(tree, each, any_in_doubt, fds, count));
    if (has_changed || guard->reported < guard->lost)
        return guard->now;
    return any_in_doubt ? ppi_min(due, guard->now + RETRY) : due;
}
