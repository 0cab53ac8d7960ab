/* Puts a lane's waits, and what it needs from each peer, into words. */
#include "core/engine/explain.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/calls/pending.h"
#include "core/parcels/inbox/arrival.h"
#include "core/state/threads/wait.h"

enum { MOST_PEERS = 8 };
static_assert((2 + MOST_PEERS) * (PPI_ERROR_SIZE + 64) <= PPI_EXPLANATION_SIZE, "all lines fit");

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void add_waits(struct ppi_line *line, const pp_port *lane)
{
    bool has_progress_thread = false;
    for (const struct ppi_wait *wait = lane->waits; wait; wait = wait->next) {
        has_progress_thread |= !wait->cause.caller;
        if (!wait->cause.caller)
            continue;
        ppi_line_add(line, "%s in %s", line->length ? ", and on another thread" : "waits",
                     wait->cause.caller);
        if (wait->cause.peer)
            ppi_line_add(line, " for rank %d", wait->cause.peer->rank);
    }
    if (line->length == 0)
        ppi_line_add(line, has_progress_thread     ? "has only a progress thread at work"
                           : lane->is_driven_along ? "makes progress"
                                                   : "polls with pp_progress");
    if (lane->job->lane_count > 1)
        ppi_line_add(line, " on lane %d", lane->index);
    if (lane->backlog > 0)
        ppi_line_add(line, ", with a backlog of %" PRIu64 " bytes", lane->backlog);
}

/* Each of these adds ", " and a need, or nothing. */

static void add_frames(struct ppi_line *needs, const struct ppi_peer *peer)
{
    const struct ppi_outbox *outbox = &peer->outbox;
    const uint32_t frames = outbox->queued - outbox->spent + (peer->burst.frame != NULL);
    if (!outbox->link)
        ppi_line_add(needs, ", a link");
    else if (frames > 0 && !ppi_is_before(outbox->spent, outbox->credit))
        ppi_line_add(needs, ", credit for %" PRIu32 " frame%s", frames, plural(frames));
    else if (outbox->queued != outbox->spent)
        ppi_line_add(needs, ", room on the link for %" PRIu32 " frame%s", frames, plural(frames));
}

static void add_calls(struct ppi_line *needs, const struct ppi_peer *peer)
{
    const struct ppi_call *oldest = ppi_list_first(&peer->calls);
    uint64_t count = 0;
    PPI_EACH (struct ppi_list, node, &peer->calls)
        count++;
    if (oldest)
        ppi_line_add(needs, ", the answer%s to %" PRIu64 " call%s (%s'%.100s')", plural(count),
                     count, plural(count), count > 1 ? "first " : "",
                     peer->lane->job->actions.by_id[oldest->action]->name);
}

static void add_arrival(struct ppi_line *needs, const struct ppi_arrival *arrival)
{
    if (!arrival || !arrival->action)
        return;
    ppi_line_add(needs, ", the rest of a parcel for '%.100s'%s", arrival->action->name,
                 arrival->is_deferred          ? " (which the placer here puts off)"
                 : arrival->peer->wants_budget ? " (for which receive_budget has no room)"
                                               : "");
}

static struct ppi_line needs_from(const struct ppi_peer *peer)
{
    struct ppi_line needs = {0};
    if (peer->failure != PP_OK)
        return needs;
    add_frames(&needs, peer);
    if (peer->offer_count > 0)
        ppi_line_add(&needs, ", the rendezvous of %u parcel%s", peer->offer_count,
                     plural(peer->offer_count));
    add_calls(&needs, peer);
    if (peer->memory.pending > 0)
        ppi_line_add(&needs, ", the end of its puts, gets or atomics");
    add_arrival(&needs, ppi_list_first(&peer->ordered));
    const struct ppi_arrival *unordered = ppi_list_first(&peer->unordered);
    add_arrival(&needs, unordered ? unordered : ppi_list_first(&peer->inbox.deferred));
    if (peer->inbox.is_throttling)
        ppi_line_add(&needs, ", that it take its replies before more of its calls are handled");
    if (peer->said_goodbye && !peer->got_goodbye)
        ppi_line_add(&needs, ", a goodbye");
    return needs;
}

static void explain(pp_port *lane, struct ppi_timer *timer)
{
    (void)timer;
    char lines[PPI_EXPLANATION_SIZE];
    struct ppi_line waits = {0};
    add_waits(&waits, lane);
    char *end = stpcpy(lines, waits.text);
    int peers = 0;
    PPI_EACH (struct ppi_list, node, &lane->all_peers) {
        const struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
        const struct ppi_line needs = needs_from(peer);
        if (needs.length > 0 && ++peers <= MOST_PEERS)
            end += sprintf(end, "\n  from rank %d it needs%s", peer->rank, needs.text + 1);
    }
    if (peers > MOST_PEERS)
        sprintf(end, "\n  and the like from %d more", peers - MOST_PEERS);
    /* The lane that its thread waits on says the rest. */
    if (peers > 0 || lane->waits || !lane->is_driven_along)
        lane->job->tell_of_waits(lines);
}

void ppi_explain_at(struct ppi_job *job, uint64_t time, void (*tell)(const char *lines))
{
    job->tell_of_waits = tell;
    for (int i = 0; i < job->lane_count; i++) {
        ppi_timer_init(&job->lanes[i]->explanation, explain);
        ppi_timer_set(&job->lanes[i]->timers, &job->lanes[i]->explanation, time);
    }
}
