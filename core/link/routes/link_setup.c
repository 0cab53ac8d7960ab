/* Any pair may lead nowhere, and only trying tells. So the likeliest gets a head start, and then
 * all are tried at once. The peer takes the first request to arrive, and turns the others down. */
#include "core/link/routes/link_setup.h"

#include "base/error.h"
#include "base/units.h"
#include "core/link/routes/route.h"

#define HEAD_START (20 * PPI_MILLISECOND)
/* For the other pairs to answer, once one that used to work finds nobody listening. */
#define GRACE (500 * PPI_MILLISECOND)

static void wake(pp_port *lane, struct ppi_timer *timer)
{
    (void)lane;
    ppi_peer_attend(PPI_OWNER(timer, struct ppi_peer, search.timer));
}

/* A peer that has been reached before is in an outage, which may last as long as `peer_timeout`. */
static uint64_t patience_of(const struct ppi_peer *peer)
{
    const struct ppi_settings *settings = &peer->lane->job->settings;
    return ppi_max(settings->connect_timeout,
                   peer->watch.was_ever_answered ? settings->peer_timeout : 0);
}

void ppi_search_init(struct ppi_peer *peer)
{
    struct ppi_search *search = &peer->search;
    const uint64_t now = ppi_now(peer->lane);
    *search = (struct ppi_search){
        .deadline = now + peer->lane->job->settings.connect_timeout,
        .widens_at = now + HEAD_START,
        .falls_back_at = now + peer->lane->job->settings.rail_timeout,
        .likeliest = peer->pairs,
    };
    ppi_timer_init(&search->timer, wake);
    search->timer.runs_in_background = true;
    /* So that a lane waits for a dead NIC once, and has its frames on few rails. */
    for (int i = peer->pair_count - 1; i >= 0; i--)
        if (peer->pairs[i].routes->rail == peer->lane->proven_rail && !peer->pairs[i].is_spare)
            search->likeliest = &peer->pairs[i];
}

void ppi_search_resume(struct ppi_peer *peer)
{
    peer->search.deadline = ppi_now(peer->lane) + patience_of(peer);
    peer->search.widens_at = peer->search.falls_back_at = 0;
    peer->search.failed_pairs = 0;
}

void ppi_search_end(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    if (peer->search.deadline != PPI_NEVER && peer->pair_count > 1 && !route->pair->is_fallback)
        peer->lane->proven_rail = route->rail;
    peer->search.deadline = PPI_NEVER;
    peer->search.was_refused = peer->search.is_last_try = false;
    ppi_timer_cancel(&peer->lane->timers, &peer->search.timer);
}

static void note_decline(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    const uint64_t now = ppi_now(peer->lane);
    /* However long it took to say so, it is there, and is likely making a link itself. */
    if (route->failures == 0)
        peer->search.deadline = now + patience_of(peer);
    peer->search.widens_at = now + HEAD_START;
    peer->search.was_refused = false;
}

void ppi_search_note_failure(struct ppi_route *route, enum ppi_change_kind kind)
{
    struct ppi_peer *peer = route->peer;
    struct ppi_search *search = &peer->search;
    const bool is_gone = kind == PPI_LINK_GONE, is_searching = search->deadline != PPI_NEVER;
    /* A firewall may be set for the main provider alone, so the fallback's failure says nothing. */
    if (route->pair->is_fallback && !route->has_been_up)
        return;
    if (is_gone && (route->is_up || (is_searching && peer->pair_count == 1))) {
        ppi_peer_lose(peer, PP_ERR_PEER_LOST);
        return;
    }
    /* A refusal says more than the silence of a pair that leads nowhere. */
    if (is_gone || !search->was_refused)
        ppi_peer_set_reason(peer);
    if (!is_searching)
        return;
    if (kind == PPI_LINK_DECLINED) {
        note_decline(route);
        return;
    }
    search->widens_at = 0;
    search->failed_pairs |= (uint64_t)!route->pair->is_fallback << (route->pair - peer->pairs);
    search->was_refused |= is_gone;
    if (is_gone && route->has_been_up)
        search->deadline = ppi_min(search->deadline, ppi_now(peer->lane) + GRACE);
}

static bool has_accepted_a_link(const struct ppi_peer *peer)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].link && !peer->routes[i].is_callers)
            return true;
    return false;
}

static void connect_pairs(struct ppi_peer *peer)
{
    const struct ppi_search *search = &peer->search;
    /* After both goodbyes, a link that breaks is the peer leaving. */
    if ((peer->got_goodbye && peer->said_goodbye) || has_accepted_a_link(peer))
        return;
    for (int i = 0; i < peer->pair_count + peer->fallback_count && peer->failure == PP_OK; i++) {
        struct ppi_route *route = peer->pairs[i].routes;
        const bool is_likeliest = route->pair == search->likeliest;
        const uint64_t start = route->pair->is_fallback ? search->falls_back_at : search->widens_at;
        if (!is_likeliest && ppi_now(peer->lane) < start) {
            ppi_peer_stall(peer, start);
            continue;
        }
        /* Only a first try may be turned down: the link that the peer has may be a dead one. */
        ppi_route_connect(route, !is_likeliest && route->epoch == 0);
        if (!route->link)
            ppi_peer_stall(peer, route->retry_at);
    }
}

void ppi_search_begin(struct ppi_peer *peer)
{
    connect_pairs(peer);
}

/* Of the links that are being made, one that waits only for the rank itself; else any, or NULL. */
static const struct ppi_link *find_pending(const struct ppi_peer *peer, bool *is_answered)
{
    const struct ppi_link *pending = NULL;
    *is_answered = false;
    for (int i = 0; i < peer->route_count && !*is_answered; i++) {
        const struct ppi_route *route = &peer->routes[i];
        if (!route->link || route->is_up)
            continue;
        const struct ppi_rail_ops *ops = route->rail->ops;
        *is_answered =
            !route->is_callers || !ops->host_has_answered || ops->host_has_answered(route->link);
        if (!pending || *is_answered)
            pending = route->link;
    }
    return pending;
}

static void enforce_connect_timeout(struct ppi_peer *peer)
{
    const struct ppi_job *job = peer->lane->job;
    struct ppi_search *search = &peer->search;
    bool is_answered;
    const struct ppi_link *pending = find_pending(peer, &is_answered);
    /* A running rank may compute for hours before it accepts. At start and close, none does. */
    if (is_answered && job->phase == PPI_RUNNING) {
        search->deadline = ppi_now(peer->lane) + patience_of(peer);
        return;
    }
    if (search->was_refused) {
        ppi_set_error("%s", peer->reason ? peer->reason : "it is not listening");
        ppi_peer_lose(peer, PP_ERR_PEER_LOST);
        return;
    }
    if (pending)
        ppi_set_error("no answer from %s", pending->destination);
    else
        ppi_set_error("%s", peer->reason ? peer->reason : "no link");
    ppi_peer_lose(peer, ppi_fail(PP_ERR_PEER_LOST,
                                 "it could not be reached within %s (%s); check the network, and "
                                 "set PP_PORT_RANGE if there is a firewall",
                                 ppi_time_text(patience_of(peer)).text, pp_last_error()));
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
        peer->search.deadline == PPI_NEVER ? NULL : find_pending(peer, &is_answered);
    ppi_peer_lose(peer, ppi_fail(PP_ERR_BOOTSTRAP,
                                 "it did not answer%s%s within %s; check that it is running and "
                                 "reachable, or raise PP_BOOTSTRAP_TIMEOUT",
                                 pending ? " at " : "", pending ? pending->destination : "",
                                 ppi_time_text(job->settings.bootstrap_timeout).text));
}

/* This rank may have computed through the whole wait, and tried only one pair, once. */
static void begin_last_try(struct ppi_peer *peer)
{
    struct ppi_search *search = &peer->search;
    search->is_last_try = true;
    search->deadline = ppi_now(peer->lane) + ppi_min(GRACE, patience_of(peer));
    search->widens_at = search->falls_back_at = 0;
    for (int i = 0; i < peer->pair_count + peer->fallback_count; i++)
        peer->pairs[i].routes->retry_at = 0;
}

static void go_on(struct ppi_peer *peer)
{
    struct ppi_search *search = &peer->search;
    if (search->was_refused && __builtin_popcountll(search->failed_pairs) == peer->pair_count) {
        ppi_set_error("%s", peer->reason ? peer->reason : "it is not listening");
        ppi_peer_lose(peer, PP_ERR_PEER_LOST);
        return;
    }
    if (ppi_now(peer->lane) >= search->deadline && !search->was_refused && !search->is_last_try)
        begin_last_try(peer);
    connect_pairs(peer);
    if (peer->failure == PP_OK && ppi_now(peer->lane) >= search->deadline)
        enforce_connect_timeout(peer);
    ppi_timer_set(&peer->lane->timers, &search->timer, search->deadline);
}

void ppi_search_tend(struct ppi_peer *peer)
{
    if (!ppi_peer_is_off(peer) && peer->search.deadline != PPI_NEVER)
        go_on(peer);
    if (peer->failure == PP_OK && peer->lane->job->phase == PPI_STARTING)
        enforce_start_deadline(peer);
    if (peer->failure != PP_OK)
        ppi_timer_cancel(&peer->lane->timers, &peer->search.timer);
}
