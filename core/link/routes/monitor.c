/* Each end monitors the links that it sends on, so a receiver may sleep. A send only marks the link
 * as used. A timer then checks the link a few times in each `rail_timeout`, until everything sent
 * is known to have arrived.
 *
 * Silence alone proves nothing, because the peer may be computing. A link is dead if the peer's
 * lane keeps answering on another link, while the provider sees no byte move on this one. Time is
 * counted in checks, so a pause of this rank's own is not held against a link either.
 *
 * A pair is one NIC of each rank. It has several routes, and each route has one link at a time. */
#include "core/link/routes/monitor.h"

#include "base/error.h"
#include "base/units.h"
#include "core/link/outbox.h"
#include "core/link/routes/black_hole.h"
#include "core/link/routes/probe.h"
#include "core/link/routes/route.h"

/* How many checks must find another link answering while this link is silent. A single answer may
 * come from a lane that made one progress round, and then left the library. */
enum { MISSED_ANSWERS_LIMIT = 2 };
/* How many times `rail_timeout` a link may be silent if another link of its own pair answers, or
 * if no link answers. TCP is that slow after a few lost packets. */
enum { LONG_SILENCE = 4 };
/* The longest that one attempt to connect may take, once several attempts have failed. */
#define LONGEST_ATTEMPT PPI_SECOND

/* Asks the provider for the link's status, and resets the link's counts of silent checks if bytes
 * have moved. */
static enum ppi_link_status read_link_status(struct ppi_route *route)
{
    struct ppi_link_health *health = &route->health;
    const uint64_t before = health->moved;
    const struct ppi_rail_ops *ops = route->rail->ops;
    enum ppi_link_status status = route->rail->caps.link_status
                                      ? ops->link_status(route->link, &health->moved)
                                      : PPI_STATUS_UNKNOWN;
    if (health->awaits_answer && (health->moved != before || status == PPI_RECEIVER_FULL))
        health->silent_checks = health->missed_answers = 0;
    return status;
}

static void probe_idle_links(struct ppi_peer *peer, bool is_urgent)
{
    PPI_EACH_ROUTE (route, peer)
        if (ppi_route_is_up(route) && !route->health.awaits_answer) {
            read_link_status(route);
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

static void clear_suspicion(struct ppi_link_health *health)
{
    health->awaits_answer = false;
    health->silent_checks = health->missed_answers = 0;
}

void ppi_monitor_note_answer(struct ppi_route *route)
{
    clear_suspicion(&route->health);
    route->peer->monitor.was_answered = route->peer->monitor.was_ever_answered = true;
    route->pair->has_answered = true;
}

static void fail_silent_link(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    struct ppi_error error;
    ppi_error_set(&error, "no answer from %s", route->link->destination);
    if (ppi_route_is_up(route))
        ppi_log(&peer->lane->job->log, PP_LOG_INFO, "giving up a link to rank %d on %s: %s",
                peer->rank, route->pair->ours->name, error.text);
    ppi_route_fail(route, error.text);
}

/* Also fails the suspect links of the same pair. Otherwise the traffic would move to the next link
 * of the dead pair, and stall again. */
static void fail_with_suspect_siblings(struct ppi_route *silent)
{
    const struct ppi_pair *pair = silent->pair;
    for (struct ppi_route *route = pair->routes; route < pair->routes + pair->route_count; route++)
        if (route == silent ||
            (route->link && !route->must_close && route->health.missed_answers > 0))
            fail_silent_link(route);
}

/* Checks a link that has been sent on since its last probe. */
static void check_used_link(struct ppi_route *route, bool was_acknowledged)
{
    struct ppi_link_health *health = &route->health;
    /* An acknowledgement proves the link, so a stream of frames costs no probe or system call. */
    if (was_acknowledged && route->link == ppi_frame_link(route->peer)) {
        health->silent_checks = 1;
    } else if (read_link_status(route) == PPI_ALL_ACKED) {
        health->is_used = false;
        clear_suspicion(health);
    } else {
        ppi_probe(route, false);
    }
}

/* Checks a link that is up, and whose probe has had no echo. Returns whether the link is
 * suspect. */
static bool check_probed_link(struct ppi_route *route)
{
    const struct ppi_peer *peer = route->peer;
    struct ppi_link_health *health = &route->health;
    health->silent_checks++;
    health->missed_answers += peer->monitor.was_answered;
    const enum ppi_link_status status = read_link_status(route);
    if (status == PPI_ALL_ACKED) {
        clear_suspicion(health);
        return false;
    }
    const bool is_long_silent = health->silent_checks >= LONG_SILENCE * PPI_CHECKS_A_TIMEOUT;
    const bool is_dead = health->missed_answers >= MISSED_ANSWERS_LIMIT &&
                         health->silent_checks >= PPI_CHECKS_A_TIMEOUT &&
                         (is_long_silent || !route->pair->has_answered);
    /* TCP's backoff takes ever longer to notice the end of an outage, and a queue pair may never
     * notice. A peer that has closed its port answers on no link, and only an attempt to reconnect
     * shows that it has gone. */
    const bool should_reconnect =
        is_long_silent && (status >= PPI_SOME_UNACKED || peer->goodbyes & PPI_GOODBYE_SENT);
    if (is_dead || should_reconnect) {
        ppi_black_hole_note_stall(route, status);
        fail_with_suspect_siblings(route);
    }
    return true;
}

/* Checks a link that is being made. The kernel retries a lost SYN ever more slowly, so a silent
 * attempt is ended, and a new attempt is made. */
static void check_attempt(struct ppi_route *route)
{
    const struct ppi_peer *peer = route->peer;
    struct ppi_link_health *health = &route->health;
    const uint64_t period = peer->lane->job->settings.rail_timeout / PPI_CHECKS_A_TIMEOUT;
    const uint64_t allowed_checks =
        ppi_max(PPI_CHECKS_A_TIMEOUT,
                ppi_min((uint64_t)PPI_CHECKS_A_TIMEOUT << ppi_min(route->failures, 16),
                        LONGEST_ATTEMPT / period));
    health->missed_answers += peer->monitor.was_answered;
    if (++health->silent_checks < allowed_checks)
        return;
    const struct ppi_rail_ops *ops = route->rail->ops;
    /* Asking whether the host has answered may be slow, so each attempt asks only once. */
    const bool is_host_silent =
        health->silent_checks == allowed_checks && peer->monitor.was_ever_answered &&
        route->state == PPI_ROUTE_CONNECTING && route->rail->caps.connect_status &&
        !ops->host_has_answered(route->link);
    if (is_host_silent || health->missed_answers >= MISSED_ANSWERS_LIMIT)
        fail_silent_link(route);
    else if (health->silent_checks > allowed_checks + LONGEST_ATTEMPT / period &&
             !health->missed_answers && route->state == PPI_ROUTE_CONNECTING)
        clear_suspicion(health); /* The peer is computing, and its answer will wake this rank. */
}

static void connect_pairs(struct ppi_peer *peer, int count)
{
    for (int i = 0; i < count && !ppi_peer_is_lost(peer); i++) {
        struct ppi_route *route = peer->routes.pairs[i].routes;
        ppi_route_connect(route, false);
        route->health.awaits_answer |= route->link && !ppi_route_is_up(route);
    }
}

/* Finds out whether the peer's lane answers anywhere. Connects every pair, unless some link has
 * answered since the last check. */
static void connect_other_pairs(struct ppi_peer *peer)
{
    bool has_answering_link = false;
    PPI_EACH_ROUTE (route, peer)
        has_answering_link |=
            ppi_route_is_up(route) && !route->health.awaits_answer && route->pair->has_answered;
    if (!has_answering_link)
        connect_pairs(peer, ppi_all_pair_count(peer));
}

static void check_routes(struct ppi_peer *peer)
{
    struct ppi_monitor *monitor = &peer->monitor;
    const bool was_acknowledged = monitor->acknowledged != ppi_outbox_acknowledged(&peer->outbox);
    bool has_suspect = false, has_attempt = false, has_stalled = false;
    PPI_EACH_ROUTE (route, peer) {
        if (!route->link || route->must_close)
            continue;
        has_stalled |=
            route->health.awaits_answer && route->health.silent_checks >= PPI_CHECKS_A_TIMEOUT;
        if (route->health.awaits_answer && ppi_route_is_up(route)) {
            has_suspect |= check_probed_link(route);
        } else if (route->health.awaits_answer) {
            check_attempt(route);
            has_attempt |= route->health.silent_checks > 1;
            /* Link setup waits for an accepted link, and would wait for ever if that link is
             * dead. */
            has_suspect |= route->state == PPI_ROUTE_ACCEPTING && !ppi_frame_link(peer) &&
                           route->health.silent_checks > 1;
        } else if (ppi_route_is_up(route) && route->health.is_used) {
            check_used_link(route, was_acknowledged);
        }
    }
    const struct ppi_job *job = peer->lane->job;
    if (has_stalled && !monitor->was_answered && job->suspect && !peer->connection)
        job->suspect(job->bootstrap, peer->rank);
    if (has_suspect)
        connect_other_pairs(peer);
    /* A rank may leave soon after its GOODBYE, so the links are probed until the peer's GOODBYE
     * comes. */
    if (has_suspect || has_attempt || peer->goodbyes == PPI_GOODBYE_SENT)
        probe_idle_links(peer, has_suspect);
}

static void check_peer(pp_port *lane, struct ppi_timer *timer)
{
    (void)lane;
    struct ppi_peer *peer = PPI_OWNER(timer, struct ppi_peer, monitor.timer);
    struct ppi_monitor *monitor = &peer->monitor;
    if (ppi_peer_is_lost(peer) || (peer->goodbyes == PPI_BOTH_GOODBYES && !ppi_frame_link(peer)))
        return;
    check_routes(peer);
    /* While a fallback carries traffic, keep trying to return to the main provider. */
    const struct ppi_link *link = ppi_frame_link(peer);
    if (link && link->route->pair->is_fallback && link->route->health.is_used)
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
    ppi_timer_init(&peer->monitor.timer, check_peer);
    peer->monitor.timer.runs_in_background = true;
    /* Only a link over a device can go silent. */
    const struct ppi_pair *pair = peer->routes.pairs;
    peer->monitor.is_enabled =
        peer->routes.pair_count > 0 && pair->ours && *pair->ours->name && *pair->theirs->name;
}
