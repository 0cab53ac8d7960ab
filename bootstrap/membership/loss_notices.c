/* Records losses, and passes them on. Nothing that a lost rank says is believed: one that returns
 * from an outage has lost everyone else. */
#include "bootstrap/membership/loss_notices.h"

#include <stdio.h>
#include <string.h>

#include "base/units.h"
#include "bootstrap/membership/partition.h"

enum { NEWS_IN_A_MESSAGE = PPI_SMALL_MESSAGE / sizeof(struct ppi_boot_news) };

static void lose(struct ppi_tree *tree, uint32_t place, enum ppi_fate fate)
{
    struct ppi_guard *guard = &tree->guard;
    if (place == tree->place || ppi_is_lost(tree, place))
        return;
    guard->disputed -= guard->fates[place] == PPI_DISPUTED;
    guard->fates[place] = (uint8_t)fate;
    guard->losses[guard->lost++] = place;
}

static bool is_about_a_host(enum ppi_fate fate)
{
    return fate == PPI_VANISHED || fate == PPI_SPLIT;
}

void ppi_news_record(struct ppi_tree *tree, uint32_t place, enum ppi_fate fate)
{
    if (ppi_is_lost(tree, place))
        return;
    const struct ppi_contact_table *atlas = &tree->atlas;
    const bool is_about_our_host =
        fate == PPI_CUT_OFF ||
        (is_about_a_host(fate) && ppi_on_same_host(atlas, tree->place, place));
    tree->guard.has_split |= fate == PPI_SPLIT;
    if (place == tree->place && !is_about_our_host && !tree->guard.own_fate)
        tree->guard.own_fate = fate;
    if (!is_about_our_host && !is_about_a_host(fate) && place != tree->place) {
        lose(tree, place, fate);
        return;
    }
    for (uint32_t other = 0; other < (uint32_t)tree->size; other++) {
        if (is_about_our_host) {
            if (!ppi_on_same_host(atlas, tree->place, other))
                lose(tree, other, PPI_CUT_OFF);
        } else if (place == tree->place) {
            lose(tree, other, PPI_SHUNNING);
        } else if (atlas->by_place[other].host == atlas->by_place[place].host) {
            lose(tree, other, fate);
        }
    }
}

/* False if memory has run out. */
static bool take_one(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                     struct ppi_boot_news news)
{
    const struct ppi_contact_table *atlas = &tree->atlas;
    if (news.fate == PPI_SPLIT && ppi_on_same_host(atlas, tree->place, news.place))
        news.place = lifeline->place;
    /* What a neighbour says of its own host needs no judging. */
    if (is_about_a_host(news.fate) && !ppi_on_same_host(atlas, lifeline->place, news.place))
        return ppi_claim_add(tree, lifeline, news);
    ppi_news_record(tree, news.place, news.fate);
    return true;
}

bool ppi_news_take(struct ppi_tree *tree, struct ppi_lifeline *lifeline,
                   const struct ppi_message *message)
{
    if (message->type == PPI_BOOT_HEARD) {
        lifeline->unheard -= lifeline->unheard > 0;
        return true;
    }
    struct ppi_boot_news news;
    if (message->type != PPI_BOOT_NEWS || message->size % sizeof news != 0)
        return false;
    /* This early it comes behind a failure, which ends the start anyway. */
    if (!tree->guard.fates)
        return true;
    for (size_t at = 0; at < message->size && !ppi_is_lost(tree, lifeline->place);
         at += sizeof news) {
        memcpy(&news, message->body + at, sizeof news);
        if (news.place >= (uint32_t)tree->size || news.fate < PPI_ENDED ||
            news.fate > PPI_CUT_OFF || !take_one(tree, lifeline, news))
            return false;
    }
    ppi_lifeline_say(lifeline, PPI_BOOT_HEARD, NULL, 0);
    return true;
}

void ppi_news_tell(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    const struct ppi_guard *guard = &tree->guard;
    /* The neighbour may be across a split, and would believe a lifeline that has aged meanwhile. */
    if (lifeline->claim_count > 0)
        return;
    while (ppi_lifeline_is_up(lifeline) && lifeline->told < guard->lost) {
        struct ppi_boot_news news[NEWS_IN_A_MESSAGE];
        size_t count = 0;
        while (count < NEWS_IN_A_MESSAGE && lifeline->told < guard->lost) {
            const uint32_t place = guard->losses[lifeline->told++];
            news[count++] = (struct ppi_boot_news){place, guard->fates[place]};
        }
        if (lifeline->unheard++ == 0)
            lifeline->late_at = guard->now + PPI_ANSWER_TIME;
        ppi_lifeline_say(lifeline, PPI_BOOT_NEWS, news, count * sizeof *news);
    }
}

void ppi_news_dismiss(const struct ppi_tree *tree, struct ppi_channel *channel, uint32_t place)
{
    /* A rank that is itself the one left behind says so, and blames nobody. */
    struct ppi_boot_news news = {place, tree->guard.fates[place]};
    if (news.fate == PPI_CUT_OFF)
        news = (struct ppi_boot_news){tree->place, PPI_VANISHED};
    else if (news.fate == PPI_SHUNNING)
        news = (struct ppi_boot_news){tree->place, tree->guard.own_fate};
    ppi_channel_say(channel, PPI_BOOT_NEWS, &news, sizeof news);
}

static struct ppi_error reason_for(const struct ppi_tree *tree, uint32_t place)
{
    const struct ppi_boot_contact listing = ppi_contact_table_get(&tree->atlas, place);
    const int host_size = sizeof listing.host;
    const enum ppi_fate fate = tree->guard.fates[place];
    struct ppi_error out;
    if (fate == PPI_VANISHED)
        snprintf(out.text, sizeof out.text,
                 "its host, %.*s, was out of reach for %s; to ride out longer outages, raise "
                 "PP_PEER_TIMEOUT",
                 host_size, listing.host, ppi_time_text(tree->guard.peer_timeout).text);
    else if (fate == PPI_CUT_OFF)
        snprintf(out.text, sizeof out.text,
                 "this host was cut off from the job's others, such as %.*s, for %s; to ride out "
                 "longer outages, raise PP_PEER_TIMEOUT",
                 host_size, listing.host, ppi_time_text(tree->guard.peer_timeout).text);
    else if (fate == PPI_SPLIT)
        snprintf(out.text, sizeof out.text,
                 "this host and its host, %.*s, were cut off from each other for about %s, and "
                 "have gone on apart; to ride out longer outages, raise PP_PEER_TIMEOUT",
                 host_size, listing.host, ppi_time_text(tree->guard.peer_timeout).text);
    else if (fate == PPI_EXPELLED)
        snprintf(out.text, sizeof out.text,
                 "it and another rank could not keep a link, so the job has gone on without it; "
                 "with PP_LOG=info, one of the two says why");
    else if (fate == PPI_SHUNNING && tree->guard.own_fate == PPI_EXPELLED)
        snprintf(out.text, sizeof out.text,
                 "the job has gone on without this rank, which could not keep a link to another");
    else if (fate == PPI_SHUNNING)
        snprintf(out.text, sizeof out.text,
                 "the job has gone on without this rank, whose port refused a connection");
    else if (fate == PPI_LEFT)
        snprintf(out.text, sizeof out.text, "it has closed its port");
    else if (fate == PPI_GAVE_UP)
        snprintf(out.text, sizeof out.text, "its pp_start failed%s%.400s",
                 *tree->failure ? ": " : "", tree->failure);
    else
        snprintf(out.text, sizeof out.text, "its process on %.*s has ended", host_size,
                 listing.host);
    return out;
}

void ppi_news_report(struct ppi_tree *tree)
{
    struct ppi_guard *guard = &tree->guard;
    while (guard->reported < guard->lost) {
        const uint32_t place = guard->losses[guard->reported++];
        guard->report(guard->context, (int)tree->atlas.by_place[place].rank,
                      guard->fates[place] == PPI_LEFT, reason_for(tree, place).text);
    }
}
