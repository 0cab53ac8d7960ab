/* Records losses, and passes them on. Nothing that a lost rank says is believed: one that returns
 * from an outage has lost everyone else. */
#include "bootstrap/news.h"

#include <stdio.h>
#include <string.h>

#include "core/base/units.h"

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

void ppi_news_record(struct ppi_tree *tree, uint32_t place, enum ppi_fate fate)
{
    if (ppi_is_lost(tree, place))
        return;
    const struct ppi_atlas *atlas = &tree->atlas;
    const bool is_about_our_host =
        fate == PPI_CUT_OFF ||
        (fate == PPI_VANISHED && ppi_atlas_are_together(atlas, tree->place, place));
    if (!is_about_our_host && fate != PPI_VANISHED && place != tree->place) {
        lose(tree, place, fate);
        return;
    }
    for (uint32_t other = 0; other < (uint32_t)tree->size; other++) {
        if (is_about_our_host) {
            if (!ppi_atlas_are_together(atlas, tree->place, other))
                lose(tree, other, PPI_CUT_OFF);
        } else if (place == tree->place) {
            lose(tree, other, PPI_SHUNNING);
        } else if (atlas->by_place[other].host == atlas->by_place[place].host) {
            lose(tree, other, PPI_VANISHED);
        }
    }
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
        if (news.place >= (uint32_t)tree->size || news.fate < PPI_ENDED || news.fate > PPI_CUT_OFF)
            return false;
        ppi_news_record(tree, news.place, news.fate);
    }
    ppi_lifeline_say(lifeline, PPI_BOOT_HEARD, NULL, 0);
    return true;
}

void ppi_news_tell(struct ppi_tree *tree, struct ppi_lifeline *lifeline)
{
    const struct ppi_guard *guard = &tree->guard;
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
        news = (struct ppi_boot_news){tree->place, PPI_ENDED};
    ppi_channel_say(channel, PPI_BOOT_NEWS, &news, sizeof news);
}

static struct ppi_sentence reason_for(const struct ppi_tree *tree, uint32_t place)
{
    const struct ppi_listing listing = ppi_atlas_listing(&tree->atlas, place);
    const int host_size = sizeof listing.host;
    const enum ppi_fate fate = tree->guard.fates[place];
    struct ppi_sentence out;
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
    else if (fate == PPI_SHUNNING)
        snprintf(out.text, sizeof out.text,
                 "the job has gone on without this rank, whose port refused a connection");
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
                      reason_for(tree, place).text);
    }
}
