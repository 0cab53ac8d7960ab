/* Describes a lane's waiting threads, and what the lane needs from each peer. */
#include "core/engine/explain.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/calls/pending.h"
#include "core/link/burst.h"
#include "core/memory/access.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/send/offer.h"
#include "core/state/threads/wait.h"

enum { MAX_PEERS = 8 };
static_assert((2 + MAX_PEERS) * (PPI_ERROR_SIZE + 64) <= PPI_EXPLANATION_SIZE, "all lines fit");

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
            ppi_line_add(line, " for %s %d", ppi_peer_noun(wait->cause.peer),
                         wait->cause.peer->rank);
    }
    if (line->length == 0)
        ppi_line_add(line, has_progress_thread  ? "has only a progress thread at work"
                           : lane->is_secondary ? "makes progress"
                                                : "polls with pp_progress");
    if (lane->job->lane_count > 1)
        ppi_line_add(line, " on lane %d", lane->index);
    if (lane->backlog > 0)
        ppi_line_add(line, ", with a backlog of %" PRIu64 " bytes", lane->backlog);
}

/* Lists what the lane needs from the peer. Each item begins with ", ". */

static struct ppi_line needs_from(const struct ppi_peer *peer)
{
    struct ppi_line needs = {0};
    if (ppi_peer_is_lost(peer))
        return needs;
    ppi_outbox_explain(&peer->outbox, ppi_open_frame(peer) != NULL, &needs);
    const unsigned offers = ppi_offer_count(peer);
    if (offers > 0)
        ppi_line_add(&needs, ", the rendezvous of %u parcel%s", offers, ppi_plural(offers));
    ppi_calls_explain(peer, &needs);
    if (ppi_has_accesses(peer))
        ppi_line_add(&needs, ", the end of its puts, gets or atomics");
    ppi_inbox_explain(&peer->inbox, &needs);
    if (ppi_is_holding_calls(peer))
        ppi_line_add(&needs, ", that it take its replies before more of its calls are handled");
    if (peer->goodbyes == PPI_GOODBYE_SENT)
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
    PPI_EACH_PEER (peer, lane) {
        const struct ppi_line needs = needs_from(peer);
        if (needs.length > 0 && ++peers <= MAX_PEERS)
            end += sprintf(end, "\n  from %s %d it needs%s", ppi_peer_noun(peer), peer->rank,
                           needs.text + 1);
    }
    if (peers > MAX_PEERS)
        sprintf(end, "\n  and the like from %d more", peers - MAX_PEERS);
    /* An idle secondary lane stays silent, because the lane that its thread waits on reports. */
    if (peers > 0 || lane->waits || !lane->is_secondary)
        lane->job->report_waits(lines);
}

void ppi_explain_at(struct ppi_job *job, uint64_t time, void (*report)(const char *lines))
{
    job->report_waits = report;
    for (int i = 0; i < job->lane_count; i++) {
        ppi_timer_init(&job->lanes[i]->explanation, explain);
        ppi_timer_set(&job->lanes[i]->timers, &job->lanes[i]->explanation, time);
    }
}
