/* Each end watches what it sends, so a receiver may sleep. Sending only marks the link. A timer
 * then looks at it a few times in each `rail_timeout`, until all of that is known to have arrived.
 *
 * Silence alone proves nothing, since the peer may be computing. A link is dead if the peer's lane
 * keeps answering on another, and the provider sees no byte move on this one. Time is counted in
 * looks, so a pause of this rank's own is not held against a link either. */
#include "core/link/routes/monitor.h"

#include "base/error.h"
#include "base/units.h"
#include "core/link/routes/probe.h"
#include "core/link/routes/route.h"

enum { LOOKS_A_TIMEOUT = 4 };
/* One answer may come from a lane that made a single pass, and left again. */
enum { STRIKES = 2 };
/* In timeouts, where no other rail speaks against a link. TCP is that slow after a few losses. */
enum { LONG_PATIENCE = 4 };
/* What an attempt to connect is given at most, once several have failed. */
#define LONGEST_ATTEMPT PPI_SECOND

static uint64_t period_of(const struct ppi_peer *peer)
{
    return peer->lane->job->settings.rail_timeout / LOOKS_A_TIMEOUT;
}

static void keep_looking(struct ppi_peer *peer)
{
    struct ppi_watch *watch = &peer->watch;
    if (watch->is_kept && peer->failure == PP_OK && !ppi_timer_is_set(&watch->timer))
        ppi_timer_set(&peer->lane->timers, &watch->timer, ppi_now(peer->lane) + period_of(peer));
}

void ppi_watch_begin(struct ppi_route *route)
{
    route->vigil.is_used = true;
    keep_looking(route->peer);
}

/* Returns the link's state, and starts its count again if bytes have moved. */
static enum ppi_link_status feel(struct ppi_route *route)
{
    struct ppi_vigil *vigil = &route->vigil;
    const uint64_t before = vigil->moved;
    const struct ppi_rail_ops *ops = route->rail->ops;
    enum ppi_link_status pulse =
        ops->link_status ? ops->link_status(route->link, &vigil->moved) : PPI_STATUS_UNKNOWN;
    if (vigil->is_asked && (vigil->moved != before || pulse == PPI_RECEIVER_FULL))
        vigil->quiet_looks = vigil->strikes = 0;
    return pulse;
}

static void probe_idle_links(struct ppi_peer *peer, bool is_worried)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].is_up && !peer->routes[i].vigil.is_asked) {
            feel(&peer->routes[i]);
            ppi_probe(&peer->routes[i], is_worried);
        }
}

void ppi_watch_every_link(struct ppi_peer *peer)
{
    probe_idle_links(peer, false);
    keep_looking(peer);
}

void ppi_watch_new_link(struct ppi_route *route)
{
    route->vigil = (struct ppi_vigil){.is_asked = true, .serial = route->vigil.serial + 1};
    keep_looking(route->peer);
}

static void acquit(struct ppi_vigil *vigil)
{
    vigil->is_asked = false;
    vigil->quiet_looks = vigil->strikes = 0;
}

void ppi_watch_note_answer(struct ppi_route *route)
{
    acquit(&route->vigil);
    route->peer->watch.was_answered = route->peer->watch.was_ever_answered = true;
    route->pair->has_answered = true;
}

static void give_up(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    ppi_set_error("no answer from %s", route->link->destination);
    if (route->is_up)
        ppi_log(&peer->lane->job->log, PP_LOG_INFO, "giving up a link to rank %d on %s: %s",
                peer->rank, route->pair->ours->name, pp_last_error());
    ppi_route_give_up(route);
}

/* Or the traffic would move to the next of them, and stall again. */
static void give_up_with_siblings(struct ppi_route *silent)
{
    const struct ppi_pair *pair = silent->pair;
    for (struct ppi_route *route = pair->routes; route < pair->routes + pair->route_count; route++)
        if (route == silent || (route->link && !route->must_close && route->vigil.strikes > 0))
            give_up(route);
}

static void look_at_used(struct ppi_route *route, bool was_acknowledged)
{
    struct ppi_vigil *vigil = &route->vigil;
    /* So a stream of frames costs neither a probe nor a system call. */
    if (was_acknowledged && route->link == route->peer->outbox.link) {
        vigil->quiet_looks = 1;
    } else if (feel(route) == PPI_ALL_ACKED) {
        vigil->is_used = false;
        acquit(vigil);
    } else {
        ppi_probe(route, false);
    }
}

/* For a link that is up, and has not answered since the last look. Returns whether it is suspect.
 */
static bool look_at_asked(struct ppi_route *route)
{
    const struct ppi_peer *peer = route->peer;
    struct ppi_vigil *vigil = &route->vigil;
    vigil->quiet_looks++;
    vigil->strikes += peer->watch.was_answered;
    const enum ppi_link_status pulse = feel(route);
    if (pulse == PPI_ALL_ACKED) {
        acquit(vigil);
        return false;
    }
    const bool is_long = vigil->quiet_looks >= LONG_PATIENCE * LOOKS_A_TIMEOUT;
    const bool is_outvoted = vigil->strikes >= STRIKES && vigil->quiet_looks >= LOOKS_A_TIMEOUT &&
                             (is_long || !route->pair->has_answered);
    /* TCP takes ever longer to notice the end of an outage, and a queue pair may never. A peer that
     * has left answers nowhere, which only a search can tell. */
    const bool is_better_remade = is_long && (pulse == PPI_SOME_UNACKED || peer->said_goodbye);
    if (is_outvoted || is_better_remade)
        give_up_with_siblings(route);
    return true;
}

/* An attempt that is lost on the way is retried ever more slowly, so it is ended and begun anew. */
static void look_at_attempt(struct ppi_route *route)
{
    const struct ppi_peer *peer = route->peer;
    struct ppi_vigil *vigil = &route->vigil;
    const uint64_t period = period_of(peer);
    const uint64_t patience =
        ppi_max(LOOKS_A_TIMEOUT, ppi_min((uint64_t)LOOKS_A_TIMEOUT << ppi_min(route->failures, 16),
                                         LONGEST_ATTEMPT / period));
    vigil->strikes += peer->watch.was_answered;
    if (++vigil->quiet_looks < patience)
        return;
    const struct ppi_rail_ops *ops = route->rail->ops;
    /* Asking whether the host has answered may be slow, so it is done once. */
    const bool is_unheard = vigil->quiet_looks == patience && peer->watch.was_ever_answered &&
                            route->is_callers && ops->host_has_answered &&
                            !ops->host_has_answered(route->link);
    if (is_unheard || vigil->strikes >= STRIKES)
        give_up(route);
    else if (vigil->quiet_looks > patience + LONGEST_ATTEMPT / period && !vigil->strikes &&
             route->is_callers)
        acquit(vigil); /* The peer computes, and its answer will wake this rank. */
}

static void connect_pairs(struct ppi_peer *peer, int count)
{
    for (int i = 0; i < count && peer->failure == PP_OK; i++) {
        struct ppi_route *route = peer->pairs[i].routes;
        ppi_route_connect(route, false);
        route->vigil.is_asked |= route->link && !route->is_up;
    }
}

/* Finds out whether the peer's lane answers anywhere. */
static void call_witnesses(struct ppi_peer *peer)
{
    bool has_fresh_witness = false;
    for (int i = 0; i < peer->route_count; i++)
        has_fresh_witness |= peer->routes[i].is_up && !peer->routes[i].vigil.is_asked &&
                             peer->routes[i].pair->has_answered;
    if (!has_fresh_witness)
        connect_pairs(peer, peer->pair_count + peer->fallback_count);
}

static void look_at_routes(struct ppi_peer *peer)
{
    struct ppi_watch *watch = &peer->watch;
    const bool was_acknowledged = watch->acknowledged != peer->outbox.acknowledged;
    bool has_suspect = false, has_attempt = false, has_stalled = false;
    for (struct ppi_route *route = peer->routes; route < peer->routes + peer->route_count;
         route++) {
        if (!route->link || route->must_close)
            continue;
        has_stalled |= route->vigil.is_asked && route->vigil.quiet_looks >= LOOKS_A_TIMEOUT;
        if (route->vigil.is_asked && route->is_up) {
            has_suspect |= look_at_asked(route);
        } else if (route->vigil.is_asked) {
            look_at_attempt(route);
            has_attempt |= route->vigil.quiet_looks > 1;
            /* The search waits for a link that was accepted, and would wait in vain. */
            has_suspect |= !route->is_callers && !peer->outbox.link && route->vigil.quiet_looks > 1;
        } else if (route->is_up && route->vigil.is_used) {
            look_at_used(route, was_acknowledged);
        }
    }
    const struct ppi_job *job = peer->lane->job;
    if (has_stalled && !watch->was_answered && job->doubt)
        job->doubt(job->bootstrap, peer->rank);
    if (has_suspect)
        call_witnesses(peer);
    /* A goodbye is the one thing that its sender may not stay to watch. */
    if (has_suspect || has_attempt || (peer->said_goodbye && !peer->got_goodbye))
        probe_idle_links(peer, has_suspect);
}

static void look(pp_port *lane, struct ppi_timer *timer)
{
    (void)lane;
    struct ppi_peer *peer = PPI_OWNER(timer, struct ppi_peer, watch.timer);
    struct ppi_watch *watch = &peer->watch;
    if (peer->failure != PP_OK || (peer->said_goodbye && peer->got_goodbye && !peer->outbox.link))
        return;
    struct ppi_error sentence;
    ppi_save_error(&sentence);
    look_at_routes(peer);
    if (peer->outbox.link && peer->outbox.link->route->pair->is_fallback &&
        peer->outbox.link->route->vigil.is_used)
        connect_pairs(peer, peer->pair_count);
    ppi_restore_error(&sentence);

    watch->acknowledged = peer->outbox.acknowledged;
    watch->was_answered = false;
    for (struct ppi_route *route = peer->routes; route < peer->routes + peer->route_count;
         route++) {
        route->pair->has_answered = false;
        if (route->link && (route->vigil.is_asked || (route->is_up && route->vigil.is_used)))
            keep_looking(peer);
    }
}

void ppi_watch_init(struct ppi_peer *peer)
{
    ppi_timer_init(&peer->watch.timer, look);
    peer->watch.timer.runs_in_background = true;
    /* Only a device can go silent. The providers that have none here cannot close one link. */
    const struct ppi_pair *pair = peer->pairs;
    peer->watch.is_kept =
        peer->pair_count > 0 && pair->ours && *pair->ours->name && *pair->theirs->name;
}
