/* Connects to a peer by Happy Eyeballs (RFC 8305). Any NIC pair may be unreachable, and only an
 * attempt tells. So the preferred pair gets a head start, and then all pairs are tried at once. The
 * peer accepts the first request to arrive, and declines the others. */
#include "core/link/routes/link_setup.h"

#include "base/error.h"
#include "base/units.h"
#include "core/link/connection.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/route.h"

#define HEAD_START (20 * PPI_MILLISECOND)
/* How long the other pairs have to answer, once a pair that used to work finds no listener. */
#define GRACE (500 * PPI_MILLISECOND)

static void schedule_peer(pp_port *lane, struct ppi_timer *timer)
{
    (void)lane;
    ppi_peer_schedule(PPI_OWNER(timer, struct ppi_peer, setup.timer));
}

/* A peer that has been reached before is in an outage, which may last as long as `peer_timeout`. */
static uint64_t timeout_of(const struct ppi_peer *peer)
{
    const struct ppi_settings *settings = &peer->lane->job->settings;
    return ppi_max(settings->connect_timeout,
                   peer->monitor.was_ever_answered ? settings->peer_timeout : 0);
}

void ppi_link_setup_init(struct ppi_peer *peer)
{
    struct ppi_link_setup *setup = &peer->setup;
    const uint64_t now = ppi_now(peer->lane);
    *setup = (struct ppi_link_setup){
        .deadline = now + peer->lane->job->settings.connect_timeout,
        .all_pairs_at = now + HEAD_START,
        .fallback_at = now + peer->lane->job->settings.rail_timeout,
        .preferred = peer->routes.pairs,
    };
    ppi_timer_init(&setup->timer, schedule_peer);
    setup->timer.runs_in_background = true;
    /* Prefer the rail that won the lane's last race. The lane then waits for a dead NIC only once,
     * and has its frames on few rails. */
    for (int i = peer->routes.pair_count - 1; i >= 0; i--)
        if (peer->routes.pairs[i].routes->rail == peer->lane->proven_rail &&
            !peer->routes.pairs[i].is_spare)
            setup->preferred = &peer->routes.pairs[i];
}

void ppi_link_setup_resume(struct ppi_peer *peer)
{
    assert(!ppi_route_in_state(peer, PPI_ROUTE_UP, NULL));
    peer->setup.deadline = ppi_now(peer->lane) + timeout_of(peer);
    peer->setup.all_pairs_at = peer->setup.fallback_at = 0;
    peer->setup.failed_pairs = 0;
}

void ppi_link_setup_end(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    assert(ppi_route_is_up(route));
    if (peer->setup.deadline != PPI_NEVER && peer->routes.pair_count > 1 &&
        !route->pair->is_fallback)
        peer->lane->proven_rail = route->rail;
    peer->setup.deadline = PPI_NEVER;
    peer->setup.was_refused = peer->setup.is_last_try = false;
    ppi_timer_cancel(&peer->lane->timers, &peer->setup.timer);
}

static void note_decline(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    const uint64_t now = ppi_now(peer->lane);
    /* A peer that declines is alive, however long it took to answer, and is probably connecting to
     * this rank itself. */
    if (route->failures == 0)
        peer->setup.deadline = now + timeout_of(peer);
    peer->setup.all_pairs_at = now + HEAD_START;
    peer->setup.was_refused = false;
}

void ppi_link_setup_note_failure(struct ppi_route *route, enum ppi_change_kind kind,
                                 const char *reason)
{
    struct ppi_peer *peer = route->peer;
    struct ppi_link_setup *setup = &peer->setup;
    const bool is_gone = kind == PPI_LINK_GONE, is_connecting = setup->deadline != PPI_NEVER;
    /* A firewall may be open for the main provider alone, so a fallback that never worked is no
     * evidence against the peer. */
    if (route->pair->is_fallback && !route->has_been_up)
        return;
    if (is_gone && (ppi_route_is_up(route) || (is_connecting && peer->routes.pair_count == 1))) {
        ppi_peer_lose(peer, PP_ERR_PEER_LOST, reason);
        return;
    }
    /* A refused connection is a better reason to report than a pair's silence. */
    if (is_gone || !setup->was_refused)
        ppi_peer_set_reason(peer, reason);
    if (!is_connecting)
        return;
    if (kind == PPI_LINK_DECLINED) {
        note_decline(route);
        return;
    }
    setup->all_pairs_at = 0;
    setup->failed_pairs |= (uint64_t)!route->pair->is_fallback
                           << (route->pair - peer->routes.pairs);
    setup->was_refused |= is_gone;
    if (is_gone && route->has_been_up)
        setup->deadline = ppi_min(setup->deadline, ppi_now(peer->lane) + GRACE);
}

static void connect_pairs(struct ppi_peer *peer)
{
    const struct ppi_link_setup *setup = &peer->setup;
    /* After both GOODBYE messages, a broken link only means that the peer has left. */
    if (peer->goodbyes == PPI_BOTH_GOODBYES || ppi_route_in_state(peer, PPI_ROUTE_ACCEPTING, NULL))
        return;
    for (int i = 0; i < ppi_all_pair_count(peer) && !ppi_peer_is_lost(peer); i++) {
        struct ppi_route *route = peer->routes.pairs[i].routes;
        const bool is_preferred = route->pair == setup->preferred;
        const uint64_t start = route->pair->is_fallback ? setup->fallback_at : setup->all_pairs_at;
        if (!is_preferred && ppi_now(peer->lane) < start) {
            ppi_peer_stall(peer, start);
            continue;
        }
        /* Only a route's first attempt is marked as a race, which the peer may decline. On a later
         * attempt, the link that the peer still has may be a dead one. */
        ppi_route_connect(route, !is_preferred && route->epoch == 0);
        if (!route->link)
            ppi_peer_stall(peer, route->retry_at);
    }
}

pp_status ppi_peer_connect(pp_port *lane, int rank, struct ppi_peer **reached)
{
    struct ppi_peer *peer = ppi_peer_find(lane, rank);
    if (!peer) {
        peer = ppi_peer_get(lane, rank);
        if (!peer && rank >= lane->job->size)
            return ppi_connection_fail(lane->job, rank);
        if (!peer)
            return ppi_out_of_memory("a peer");
        connect_pairs(peer);
    }
    *reached = peer;
    return !ppi_peer_is_active(peer) ? ppi_peer_fail(peer) : PP_OK;
}

/* Returns a link that is being made, or NULL. Prefers a link on which the peer's host has answered,
 * so that only the rank itself is awaited, and sets `is_answered` for such a link. */
static const struct ppi_link *find_pending(const struct ppi_peer *peer, bool *is_answered)
{
    const struct ppi_link *pending = NULL;
    *is_answered = false;
    for (int i = 0; i < peer->routes.count && !*is_answered; i++) {
        const struct ppi_route *route = &peer->routes.all[i];
        if (!route->link || ppi_route_is_up(route))
            continue;
        const struct ppi_rail_ops *ops = route->rail->ops;
        *is_answered = route->state == PPI_ROUTE_ACCEPTING || !route->rail->caps.connect_status ||
                       ops->host_has_answered(route->link);
        if (!pending || *is_answered)
            pending = route->link;
    }
    return pending;
}

static void lose_for_refusal(struct ppi_peer *peer)
{
    ppi_peer_lose(peer, PP_ERR_PEER_LOST, peer->reason ? peer->reason : "it is not listening");
}

static const char *nat_advice(const struct ppi_peer *peer)
{
    return peer->routes.is_behind_nat
               ? ". That rank is behind NAT, where only ranks behind the same NAT can connect to it"
               : "";
}

static void enforce_connect_timeout(struct ppi_peer *peer)
{
    const struct ppi_job *job = peer->lane->job;
    struct ppi_link_setup *setup = &peer->setup;
    bool is_answered;
    const struct ppi_link *pending = find_pending(peer, &is_answered);
    /* A running rank may compute for hours before it accepts. No rank computes inside pp_start or
     * pp_close, so there the timeout applies. */
    if (is_answered && (job->phase == PPI_RUNNING || peer->connection)) {
        setup->deadline = ppi_now(peer->lane) + timeout_of(peer);
        return;
    }
    if (setup->was_refused) {
        lose_for_refusal(peer);
        return;
    }
    struct ppi_error error;
    if (pending)
        ppi_error_set(&error, "no answer from %s", pending->destination);
    else
        ppi_error_set(&error, "%s", peer->reason ? peer->reason : "no link");
    ppi_error_set(&error,
                  "it could not be reached within %s (%s); check the network, and "
                  "set PP_PORT_RANGE if there is a firewall%s",
                  ppi_time_text(timeout_of(peer)).text, error.text, nat_advice(peer));
    ppi_peer_lose(peer, PP_ERR_PEER_LOST, error.text);
}

static void enforce_start_deadline(struct ppi_peer *peer)
{
    const struct ppi_job *job = peer->lane->job;
    if (ppi_now(peer->lane) < job->start_deadline) {
        ppi_peer_stall(peer, job->start_deadline);
        return;
    }
    bool is_answered;
    const struct ppi_link *pending =
        peer->setup.deadline == PPI_NEVER ? NULL : find_pending(peer, &is_answered);
    struct ppi_error error;
    ppi_error_set(&error,
                  "it did not answer%s%s within %s; check that it is running and "
                  "reachable, or raise PP_BOOTSTRAP_TIMEOUT%s",
                  pending ? " at " : "", pending ? pending->destination : "",
                  ppi_time_text(job->settings.bootstrap_timeout).text, nat_advice(peer));
    ppi_peer_lose(peer, PP_ERR_BOOTSTRAP, error.text);
}

/* This rank may have computed through the whole timeout, and tried only one pair, once. So every
 * pair gets one more attempt before the peer is lost. */
static void begin_last_try(struct ppi_peer *peer)
{
    struct ppi_link_setup *setup = &peer->setup;
    setup->is_last_try = true;
    setup->deadline = ppi_now(peer->lane) + ppi_min(GRACE, timeout_of(peer));
    setup->all_pairs_at = setup->fallback_at = 0;
    for (int i = 0; i < ppi_all_pair_count(peer); i++)
        peer->routes.pairs[i].routes->retry_at = 0;
}

static void continue_setup(struct ppi_peer *peer)
{
    struct ppi_link_setup *setup = &peer->setup;
    if (setup->was_refused &&
        __builtin_popcountll(setup->failed_pairs) == peer->routes.pair_count) {
        lose_for_refusal(peer);
        return;
    }
    if (ppi_now(peer->lane) >= setup->deadline && !setup->was_refused && !setup->is_last_try)
        begin_last_try(peer);
    connect_pairs(peer);
    if (!ppi_peer_is_lost(peer) && ppi_now(peer->lane) >= setup->deadline)
        enforce_connect_timeout(peer);
    ppi_timer_set(&peer->lane->timers, &setup->timer, setup->deadline);
}

void ppi_link_setup_progress(struct ppi_peer *peer)
{
    if (peer->state <= PPI_PEER_LEAVING && peer->setup.deadline != PPI_NEVER)
        continue_setup(peer);
    if (!ppi_peer_is_lost(peer) && peer->lane->job->phase == PPI_STARTING)
        enforce_start_deadline(peer);
    if (ppi_peer_is_lost(peer))
        ppi_timer_cancel(&peer->lane->timers, &peer->setup.timer);
}
