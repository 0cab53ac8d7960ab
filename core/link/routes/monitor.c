/* Each end watches what it sends, so a receiver may sleep. Sending only marks the link. A timer
 * then looks at it a few times in each `rail_timeout`, until all of that is known to have arrived.
 *
 * Silence alone proves nothing, since the peer may be computing. A link is dead if the peer's lane
 * keeps answering on another, and the provider sees no byte move on this one. Time is counted in
 * looks, so a pause of this rank's own is not held against a link either. */
#include "core/link/routes/monitor.h"

#include "base/error.h"
#include "base/units.h"
#include "core/link/outbox.h"
#include "core/link/routes/probe.h"
#include "core/link/routes/route.h"

/* One answer may come from a lane that made a single pass, and left again. */
enum { STRIKES = 2 };
/* In timeouts, where no other rail speaks against a link. TCP is that slow after a few losses. */
enum { LONG_PATIENCE = 4 };
/* What an attempt to connect is given at most, once several have failed. */
#define LONGEST_ATTEMPT PPI_SECOND

static uint64_t period_of(const struct ppi_peer *peer)
{
    return peer->lane->job->settings.rail_timeout / PPI_CHECKS_A_TIMEOUT;
}

/* Returns the link's state, and starts its count again if bytes have moved. */
static enum ppi_link_status feel(struct ppi_route *route)
{
    struct ppi_link_health *health = &route->health;
    const uint64_t before = health->moved;
    const struct ppi_rail_ops *ops = route->rail->ops;
    enum ppi_link_status pulse =
        ops->link_status ? ops->link_status(route->link, &health->moved) : PPI_STATUS_UNKNOWN;
    if (health->awaits_answer && (health->moved != before || pulse == PPI_RECEIVER_FULL))
        health->quiet_looks = health->strikes = 0;
    return pulse;
}

static void probe_idle_links(struct ppi_peer *peer, bool is_urgent)
{
    PPI_EACH_ROUTE (route, peer)
        if (ppi_route_is_up(route) && !route->health.awaits_answer) {
            feel(route);
            ppi_probe(route, is_urgent);
        }
}

void ppi_monitor_probe_all(struct ppi_peer *peer)
{
    probe_idle_links(peer, false);
    ppi_monitor_schedule(peer);
}

void ppi_monitor_new_link(struct ppi_route *route)
{
    route->health =
        (struct ppi_link_health){.awaits_answer = true, .serial = route->health.serial + 1};
    ppi_monitor_schedule(route->peer);
}

static void acquit(struct ppi_link_health *health)
{
    health->awaits_answer = false;
    health->quiet_looks = health->strikes = 0;
}

void ppi_monitor_note_answer(struct ppi_route *route)
{
    acquit(&route->health);
    route->peer->monitor.was_answered = route->peer->monitor.was_ever_answered = true;
    route->pair->has_answered = true;
}

static void give_up(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    struct ppi_error error;
    ppi_error_set(&error, "no answer from %s", route->link->destination);
    if (ppi_route_is_up(route))
        ppi_log(&peer->lane->job->log, PP_LOG_INFO, "giving up a link to rank %d on %s: %s",
                peer->rank, route->pair->ours->name, error.text);
    ppi_route_fail(route, error.text);
}

/* Or the traffic would move to the next of them, and stall again. */
static void give_up_with_siblings(struct ppi_route *silent)
{
    const struct ppi_pair *pair = silent->pair;
    for (struct ppi_route *route = pair->routes; route < pair->routes + pair->route_count; route++)
        if (route == silent || (route->link && !route->must_close && route->health.strikes > 0))
            give_up(route);
}

static void look_at_used(struct ppi_route *route, bool was_acknowledged)
{
    struct ppi_link_health *health = &route->health;
    /* So a stream of frames costs neither a probe nor a system call. */
    if (was_acknowledged && route->link == ppi_frame_link(route->peer)) {
        health->quiet_looks = 1;
    } else if (feel(route) == PPI_ALL_ACKED) {
        health->is_used = false;
        acquit(health);
    } else {
        ppi_probe(route, false);
    }
}

/* For a link that is up, and has not answered since the last look. Returns whether it is suspect.
 */
static bool look_at_asked(struct ppi_route *route)
{
    const struct ppi_peer *peer = route->peer;
    struct ppi_link_health *health = &route->health;
    health->quiet_looks++;
    health->strikes += peer->monitor.was_answered;
    const enum ppi_link_status pulse = feel(route);
    if (pulse == PPI_ALL_ACKED) {
        acquit(health);
        return false;
    }
    const bool is_long = health->quiet_looks >= LONG_PATIENCE * PPI_CHECKS_A_TIMEOUT;
    const bool is_outvoted = health->strikes >= STRIKES &&
                             health->quiet_looks >= PPI_CHECKS_A_TIMEOUT &&
                             (is_long || !route->pair->has_answered);
    /* TCP takes ever longer to notice the end of an outage, and a queue pair may never. A peer that
     * has left answers nowhere, which only a search can tell. */
    const bool is_better_remade =
        is_long && (pulse == PPI_SOME_UNACKED || peer->goodbyes & PPI_GOODBYE_SENT);
    if (is_outvoted || is_better_remade)
        give_up_with_siblings(route);
    return true;
}

/* An attempt that is lost on the way is retried ever more slowly, so it is ended and begun anew. */
static void look_at_attempt(struct ppi_route *route)
{
    const struct ppi_peer *peer = route->peer;
    struct ppi_link_health *health = &route->health;
    const uint64_t period = period_of(peer);
    const uint64_t patience =
        ppi_max(PPI_CHECKS_A_TIMEOUT,
                ppi_min((uint64_t)PPI_CHECKS_A_TIMEOUT << ppi_min(route->failures, 16),
                        LONGEST_ATTEMPT / period));
    health->strikes += peer->monitor.was_answered;
    if (++health->quiet_looks < patience)
        return;
    const struct ppi_rail_ops *ops = route->rail->ops;
    /* Asking whether the host has answered may be slow, so it is done once. */
    const bool is_unheard = health->quiet_looks == patience && peer->monitor.was_ever_answered &&
                            route->state == PPI_ROUTE_CONNECTING && ops->host_has_answered &&
                            !ops->host_has_answered(route->link);
    if (is_unheard || health->strikes >= STRIKES)
        give_up(route);
    else if (health->quiet_looks > patience + LONGEST_ATTEMPT / period && !health->strikes &&
             route->state == PPI_ROUTE_CONNECTING)
        acquit(health); /* The peer computes, and its answer will wake this rank. */
}

static void connect_pairs(struct ppi_peer *peer, int count)
{
    for (int i = 0; i < count && !ppi_peer_is_lost(peer); i++) {
        struct ppi_route *route = peer->routes.pairs[i].routes;
        ppi_route_connect(route, false);
        route->health.awaits_answer |= route->link && !ppi_route_is_up(route);
    }
}

/* Finds out whether the peer's lane answers anywhere. */
static void call_witnesses(struct ppi_peer *peer)
{
    bool has_fresh_witness = false;
    PPI_EACH_ROUTE (route, peer)
        has_fresh_witness |=
            ppi_route_is_up(route) && !route->health.awaits_answer && route->pair->has_answered;
    if (!has_fresh_witness)
        connect_pairs(peer, peer->routes.pair_count + peer->routes.fallback_count);
}

static void look_at_routes(struct ppi_peer *peer)
{
    struct ppi_monitor *monitor = &peer->monitor;
    const bool was_acknowledged = monitor->acknowledged != ppi_outbox_acknowledged(&peer->outbox);
    bool has_suspect = false, has_attempt = false, has_stalled = false;
    PPI_EACH_ROUTE (route, peer) {
        if (!route->link || route->must_close)
            continue;
        has_stalled |=
            route->health.awaits_answer && route->health.quiet_looks >= PPI_CHECKS_A_TIMEOUT;
        if (route->health.awaits_answer && ppi_route_is_up(route)) {
            has_suspect |= look_at_asked(route);
        } else if (route->health.awaits_answer) {
            look_at_attempt(route);
            has_attempt |= route->health.quiet_looks > 1;
            /* The search waits for a link that was accepted, and would wait in vain. */
            has_suspect |= route->state == PPI_ROUTE_ACCEPTING && !ppi_frame_link(peer) &&
                           route->health.quiet_looks > 1;
        } else if (ppi_route_is_up(route) && route->health.is_used) {
            look_at_used(route, was_acknowledged);
        }
    }
    const struct ppi_job *job = peer->lane->job;
    if (has_stalled && !monitor->was_answered && job->doubt)
        job->doubt(job->bootstrap, peer->rank);
    if (has_suspect)
        call_witnesses(peer);
    /* A goodbye is the one thing that its sender may not stay to watch. */
    if (has_suspect || has_attempt || (peer->goodbyes == PPI_GOODBYE_SENT))
        probe_idle_links(peer, has_suspect);
}

static void look(pp_port *lane, struct ppi_timer *timer)
{
    (void)lane;
    struct ppi_peer *peer = PPI_OWNER(timer, struct ppi_peer, monitor.timer);
    struct ppi_monitor *monitor = &peer->monitor;
    if (ppi_peer_is_lost(peer) || (peer->goodbyes == PPI_BOTH_GOODBYES && !ppi_frame_link(peer)))
        return;
    look_at_routes(peer);
    if (ppi_frame_link(peer) && ppi_frame_link(peer)->route->pair->is_fallback &&
        ppi_frame_link(peer)->route->health.is_used)
        connect_pairs(peer, peer->routes.pair_count);

    monitor->acknowledged = ppi_outbox_acknowledged(&peer->outbox);
    monitor->was_answered = false;
    PPI_EACH_ROUTE (route, peer) {
        route->pair->has_answered = false;
        if (route->link &&
            (route->health.awaits_answer || (ppi_route_is_up(route) && route->health.is_used)))
            ppi_monitor_schedule(peer);
    }
}

void ppi_monitor_init(struct ppi_peer *peer)
{
    ppi_timer_init(&peer->monitor.timer, look);
    peer->monitor.timer.runs_in_background = true;
    /* Only a device can go silent. The providers that have none here cannot close one link. */
    const struct ppi_pair *pair = peer->routes.pairs;
    peer->monitor.is_kept =
        peer->routes.pair_count > 0 && pair->ours && *pair->ours->name && *pair->theirs->name;
}
