/* Makes a route's link, resolves crossing connects, and fails over when a link breaks.
 *
 * Each link on a route has a higher epoch than the last, and a request is accepted only if it
 * raises the route's epoch. A new epoch is the next even number, plus one at the leading end. So
 * when two connects cross, that end's connect wins. */
#include "core/link/routes/route.h"

#include "base/error.h"
#include "base/units.h"
#include "core/link/connection.h"
#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/address_table.h"
#include "core/link/routes/black_hole.h"
#include "core/link/routes/link_setup.h"
#include "core/link/routes/monitor.h"
#include "core/link/routes/polling.h"
#include "core/link/routes/probe.h"

/* Retries back off exponentially from this delay. */
#define FIRST_RETRY (2 * PPI_MILLISECOND)
enum { MOST_DOUBLINGS = 8, FAR_BEHIND = 4 };

static void adopt_link(struct ppi_route *route, struct ppi_link *link,
                       const struct ppi_hello *hello, enum ppi_route_state state)
{
    assert(route->state == PPI_ROUTE_IDLE && hello->epoch > route->epoch);
    link->route = route;
    link->source = route->peer->connection ? (uint32_t)route->peer->rank : 0;
    route->link = link;
    route->epoch = hello->epoch;
    route->state = state;
    route->is_race = hello->is_race;
    pp_port *lane = route->peer->lane;
    route->first_tried = ppi_min(route->first_tried, ppi_now(lane));
    lane->changes_due = true;
    route->rail->was_silent = false;
    ppi_rails_add(lane->linked, route->rail);
    ppi_monitor_new_link(route);
}

/* The fallback may also win a race to a peer that was only computing. That deserves no warning, so
 * the main route must have failed, and not just lost to the peer's own attempt. */
static void warn_if_falling_back(const struct ppi_peer *peer)
{
    struct ppi_job *job = peer->lane->job;
    const struct ppi_link *link = ppi_frame_link(peer);
    const struct ppi_route *main_route = peer->routes.all;
    if (link && link->route->pair->is_fallback && main_route->failures > 0 &&
        !main_route->was_declined && !(peer->goodbyes & PPI_GOODBYE_SENT) &&
        !atomic_exchange(&job->has_warned_of_fallback, true))
        ppi_log(&job->log, PP_LOG_WARN,
                "falling back to %s while no %s link to rank %d works (%s); check that network",
                link->rail->provider, ppi_main_rail(peer)->provider, peer->rank,
                peer->reason ? peer->reason : "no answer");
}

static void set_frame_link(struct ppi_peer *peer, struct ppi_link *link)
{
    assert(!link || ppi_route_is_up(link->route));
    ppi_outbox_use_link(peer, link);
    if (!link)
        return;
    link->rail->carries_frames = true;
    ppi_poll_often(peer->lane, link->rail);
    const struct ppi_nic *nic = link->route->pair->ours;
    if (nic && nic->name[0] != '\0')
        ppi_log(&peer->lane->job->log, PP_LOG_INFO,
                "lane %d sends its frames for %s %d on %s, the first that %s", peer->lane->index,
                ppi_peer_noun(peer), peer->rank, nic->name,
                ppi_outbox_spent(&peer->outbox) > 0 ? "still works" : "answered");
    warn_if_falling_back(peer);
}

void ppi_route_note_answer(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    const struct ppi_link *frame_link = ppi_frame_link(peer);
    ppi_monitor_note_answer(route);
    if (ppi_peer_is_lost(peer) ||
        (frame_link && (!frame_link->route->pair->is_fallback || route->pair->is_fallback)))
        return;
    set_frame_link(peer, route->link);
    ppi_peer_schedule(peer);
}

static void come_up(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    assert(route->state == PPI_ROUTE_CONNECTING || route->state == PPI_ROUTE_ACCEPTING);
    route->state = PPI_ROUTE_UP;
    route->has_been_up = true;
    route->failures = 0;
    ppi_count(peer->lane, PPI_LINKS, 1);
    ppi_link_setup_end(route);
    ppi_route_note_answer(route);
    ppi_peer_schedule(peer);
}

struct ppi_route *ppi_route_in_state(const struct ppi_peer *peer, enum ppi_route_state state,
                                     const struct ppi_route *except)
{
    PPI_EACH_ROUTE (route, peer)
        if (route->state == state && route != except)
            return route;
    return NULL;
}

/* Chooses the link that takes over the frames: the first link that is not suspect, or else any that
 * is up. The fallback's routes come last. */
static struct ppi_link *failover_link(const struct ppi_route *closed)
{
    const struct ppi_peer *peer = closed->peer;
    PPI_EACH_ROUTE (route, peer)
        if (ppi_route_is_ready(route) && route->health.missed_answers == 0 &&
            !(route->pair == closed->pair && route->health.awaits_answer))
            return route->link;
    const struct ppi_route *any = ppi_route_in_state(peer, PPI_ROUTE_UP, NULL);
    return any ? any->link : NULL;
}

void ppi_route_report_closed(struct ppi_route *route, uint32_t epoch)
{
    const struct ppi_control closed = {
        .kind = PPI_CONTROL_CLOSED, .route = route->id, .epoch = epoch};
    ppi_outbox_add_control(route->peer, &closed);
}

static void close_link(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    assert(route->link);
    bool was_up = ppi_route_is_up(route), carried_frames = ppi_frame_link(peer) == route->link;
    route->rail->ops->close(route->link);
    route->link = NULL;
    route->state = PPI_ROUTE_IDLE;
    route->must_close = false;
    ppi_peer_schedule(peer);
    peer->lane->upcalls->link_closed(route, was_up);
    if (!was_up)
        return;
    if (route->rail->caps.lossless || peer->has_left) {
        struct ppi_error error;
        ppi_error_set(&error, "its %s link was closed", route->rail->provider);
        ppi_peer_lose(peer, PP_ERR_PEER_LOST, error.text);
    }
    /* Queuing the report may lose the peer too, if memory has run out. */
    ppi_route_report_closed(route, route->epoch);
    if (ppi_peer_is_lost(peer))
        return;
    ppi_count(peer->lane, PPI_FAILOVERS,
              !(peer->goodbyes & PPI_GOODBYE_SENT) && ppi_peer_is_active(peer));
    if (carried_frames)
        set_frame_link(peer, failover_link(route));
    if (!ppi_route_in_state(peer, PPI_ROUTE_UP, NULL))
        ppi_link_setup_resume(peer);
}

static void note_failure(struct ppi_route *route, enum ppi_change_kind kind, const char *reason)
{
    const pp_port *lane = route->peer->lane;
    ppi_log(&lane->job->log, PP_LOG_DEBUG, "link to %s %d: %s", ppi_peer_noun(route->peer),
            route->peer->rank, reason);
    ppi_link_setup_note_failure(route, kind, reason);
    /* Another pair won the race, which does not count as a failure of this route. */
    if (kind == PPI_LINK_DECLINED && route->is_race) {
        route->first_tried = PPI_NEVER;
        return;
    }
    route->was_declined = kind == PPI_LINK_DECLINED;
    route->first_tried = ppi_min(route->first_tried, ppi_now(lane));
    route->retry_at = ppi_now(lane) + (FIRST_RETRY << ppi_min(route->failures++, MOST_DOUBLINGS));
    if (route->pair->is_inbound_only)
        route->retry_at = PPI_NEVER;
    /* If even small packets fail, the pair has an outage and not a black hole. */
    if (kind != PPI_LINK_DECLINED && !ppi_route_is_up(route))
        route->pair->stalls = 0;
    warn_if_falling_back(route->peer);
}

void ppi_route_connect(struct ppi_route *route, bool is_race)
{
    const struct ppi_peer *peer = route->peer;
    const pp_port *lane = peer->lane;
    if (route->link || ppi_now(lane) < route->retry_at)
        return;
    if (ppi_pair_is_avoided(route->pair)) {
        route->retry_at = ppi_now(lane) + (FIRST_RETRY << MOST_DOUBLINGS);
        return;
    }
    const struct ppi_remote_port *remote = peer->connection ? &peer->connection->remote : NULL;
    const struct ppi_hello hello = {
        .source = remote ? remote->number : (uint32_t)lane->job->rank,
        .target = (uint32_t)peer->rank,
        .source_lane = (uint8_t)lane->index,
        .lane = peer->their_lane,
        .is_race = is_race,
        .route = route->id & 0x7fffU,
        .epoch = (route->epoch | 1) + 1 + ppi_leads(lane->job, peer->rank, peer->connection),
    };
    struct ppi_link *link;
    struct ppi_error error;
    const pp_status status = route->rail->ops->connect(route->rail, route->pair->address, &hello,
                                                       remote ? remote->key : NULL, &link, &error);
    if (status != PP_OK) {
        note_failure(route, status == PP_ERR_PEER_LOST ? PPI_LINK_GONE : PPI_LINK_DOWN, error.text);
        return;
    }
    adopt_link(route, link, &hello, PPI_ROUTE_CONNECTING);
    if (link->is_up)
        come_up(route);
}

static void close_marked_links(struct ppi_peer *peer)
{
    PPI_EACH_ROUTE (route, peer)
        if (route->link && (route->must_close || ppi_peer_is_lost(peer)))
            close_link(route);
}

void ppi_routes_progress(struct ppi_peer *peer)
{
    close_marked_links(peer);
    ppi_link_setup_progress(peer);
    if (peer->monitor.is_enabled && !ppi_peer_is_lost(peer))
        ppi_probes_progress(peer);
    if (ppi_peer_is_lost(peer)) {
        close_marked_links(peer);
        ppi_outbox_discard(peer);
    }
}

bool ppi_peer_is_disconnected(const struct ppi_peer *peer)
{
    return ppi_peer_is_lost(peer) && !ppi_route_in_state(peer, PPI_ROUTE_UP, NULL);
}

bool ppi_has_any_link(const struct ppi_peer *peer)
{
    PPI_EACH_ROUTE (route, peer)
        if (route->link)
            return true;
    return false;
}

void ppi_routes_free(struct ppi_peer *peer)
{
    assert(!ppi_has_any_link(peer));
    ppi_timer_cancel(&peer->lane->timers, &peer->monitor.timer);
    free(peer->routes.all);
    free(peer->routes.pairs);
}

void ppi_route_request_close(struct ppi_route *route, uint32_t epoch)
{
    if (ppi_route_has_link(route, epoch)) {
        route->must_close = true;
        ppi_peer_schedule(route->peer);
    }
}

void ppi_routes_replace_links(struct ppi_peer *peer)
{
    for (int i = 0; i < peer->routes.count; i++) {
        struct ppi_route *route = &peer->routes.all[i];
        if (route->link && !route->rail->caps.lossless)
            ppi_route_request_close(route, route->epoch);
    }
}

void ppi_route_fail(struct ppi_route *route, const char *reason)
{
    note_failure(route, PPI_LINK_DOWN, reason);
    /* The peer's end of the link may be up, although this end never was. */
    if (!ppi_route_is_up(route) && route->health.missed_answers > 0)
        ppi_route_report_closed(route, route->epoch);
    ppi_route_request_close(route, route->epoch);
}

static struct ppi_peer *source_of(pp_port *lane, const struct ppi_rail *rail,
                                  const struct ppi_hello *hello)
{
    const struct ppi_job *job = lane->job;
    const int source = (int)hello->source;
    if (job->is_cut_off || hello->lane != lane->index)
        return NULL;
    if (!rail->is_service)
        return source >= 0 && source < job->size && hello->target == (uint32_t)job->rank
                   ? ppi_peer_get(lane, source)
                   : NULL;
    struct ppi_peer *peer = ppi_connected_peer(lane, source, hello->source_lane);
    return peer || source < job->size
               ? peer
               : lane->upcalls->create_peer(lane, source, hello->source_lane);
}

/* Returns the route that a connection request is for, or NULL if the request must be declined. */
static struct ppi_route *route_for(pp_port *lane, const struct ppi_rail *rail,
                                   const struct ppi_hello *hello)
{
    struct ppi_peer *peer = source_of(lane, rail, hello);
    if (!peer || ppi_peer_is_lost(peer))
        return NULL;
    struct ppi_route *route = ppi_route_find(peer, hello->route);
    if (!route || route->rail != rail || ppi_pair_is_avoided(route->pair))
        return NULL;
    if (hello->epoch <= route->epoch) {
        /* Attempts that the peer never saw have raised this end's epoch far above the peer's.
         * Connecting from here is quicker than letting the peer catch up. */
        if (hello->epoch + FAR_BEHIND < route->epoch)
            ppi_route_connect(route, false);
        return NULL;
    }
    const bool has_other_link = ppi_route_in_state(peer, PPI_ROUTE_UP, route) ||
                                ppi_route_in_state(peer, PPI_ROUTE_ACCEPTING, route);
    return hello->is_race && has_other_link ? NULL : route;
}

static void answer_request(pp_port *lane, const struct ppi_change *request)
{
    const struct ppi_rail_ops *ops = request->link->rail->ops;
    struct ppi_route *route = route_for(lane, request->link->rail, &request->hello);
    if (!route) {
        ops->close(request->link);
        return;
    }
    if (route->link)
        close_link(route);
    adopt_link(route, request->link, &request->hello, PPI_ROUTE_ACCEPTING);
    ops->accept(request->link);
}

bool ppi_routes_poll_changes(pp_port *lane)
{
    bool any = false;
    for (int i = 0; i < lane->job->rail_count; i++) {
        struct ppi_rail *rail = lane->rails[i];
        if (rail->was_silent) {
            rail->was_silent = false;
            continue;
        }
        for (struct ppi_change change; rail->ops->next_change(rail, &change); any = true) {
            struct ppi_route *route = change.link->route;
            if (change.kind == PPI_LINK_REQUESTED) {
                answer_request(lane, &change);
            } else if (change.kind == PPI_LINK_UP) {
                come_up(route);
            } else {
                note_failure(route, change.kind, change.reason.text);
                close_link(route);
            }
        }
    }
    return any;
}
