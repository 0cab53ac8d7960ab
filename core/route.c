/* Makes links on first use, settles connects that cross, and makes a broken link again.
 *
 * Each link on a route has a higher epoch than the last, and a request is accepted only if it
 * raises the epoch. The lower rank uses the odd ones, so of two that cross, its own wins. */
#include "core/route.h"

#include "core/error.h"
#include "core/fetch.h"
#include "core/outbox.h"
#include "core/units.h"

#define FIRST_RETRY (2 * PPI_MILLISECOND)
enum { MOST_DOUBLINGS = 8 };

static const void *address_of(const pp_port *lane, int rank, int rail_index)
{
    const struct ppi_directory *directory = &lane->job->directories[rail_index];
    size_t place = (size_t)rank * (size_t)lane->job->lane_count + (size_t)lane->index;
    return directory->addresses ? directory->addresses + place * directory->stride : NULL;
}

bool ppi_rail_reaches(const pp_port *lane, int rail_index, int rank)
{
    const struct ppi_rail *rail = lane->rails[rail_index];
    return rail && rail->ops->reaches(rail, rank, address_of(lane, rank, rail_index));
}

const struct ppi_rail *ppi_route_choose(const pp_port *lane, int rank)
{
    for (int i = 0; i < lane->job->rail_count; i++)
        if (ppi_rail_reaches(lane, i, rank))
            return lane->rails[i];
    return NULL;
}

void ppi_routes_init(struct ppi_peer *peer)
{
    const pp_port *lane = peer->lane;
    const struct ppi_job *job = lane->job;
    const struct ppi_rail *chosen = ppi_route_choose(lane, peer->rank);
    if (!chosen) {
        ppi_peer_lose(peer, ppi_fail(PP_ERR_PEER_LOST,
                                     "it has ended, or no provider of this rank reaches it; check "
                                     "the setting `provider` on both"));
        return;
    }
    for (int i = 0; i < job->rail_count; i++)
        if (lane->rails[i] && strcmp(lane->rails[i]->provider, chosen->provider) == 0)
            peer->routes[peer->route_count++] =
                (struct ppi_route){.peer = peer, .rail = lane->rails[i], .id = (uint16_t)i};

    uint64_t threshold = job->settings.rendezvous_threshold;
    peer->rendezvous_threshold =
        threshold == PPI_UNSET ? chosen->rendezvous_threshold : ppi_max(threshold, 1);
    peer->unlinked_since = ppi_now(lane);
    ppi_log(&job->log, PPI_LOG_INFO, "lane %d reaches rank %d by %s", lane->index, peer->rank,
            chosen->provider);
}

struct ppi_route *ppi_route_find(struct ppi_peer *peer, unsigned rail_index)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].id == rail_index)
            return &peer->routes[i];
    return NULL;
}

static void adopt_link(struct ppi_route *route, struct ppi_link *link, uint32_t epoch)
{
    link->route = route;
    route->link = link;
    route->epoch = epoch;
    pp_port *lane = route->peer->lane;
    lane->changes_due = true;
    struct ppi_rail **polled = lane->polled;
    while (*polled && *polled != route->rail)
        polled++;
    *polled = route->rail;
}

static void come_up(struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    route->is_up = true;
    route->failures = 0;
    peer->unlinked_since = PPI_NEVER;
    if (!peer->outbox.link && peer->failure == PP_OK)
        ppi_outbox_use_link(peer, route->link);
    ppi_peer_attend(peer);
}

static struct ppi_link *any_link_up(const struct ppi_peer *peer)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].is_up)
            return peer->routes[i].link;
    return NULL;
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
    bool was_up = route->is_up, carried_frames = peer->outbox.link == route->link;
    route->rail->ops->close(route->link);
    route->link = NULL;
    route->is_up = route->must_close = false;
    ppi_peer_attend(peer);
    if (!was_up)
        return;

    ppi_fetch_forget_grants(route);
    if (route->rail->is_lossless)
        ppi_peer_lose(peer,
                      ppi_fail(PP_ERR_PEER_LOST, "its %s link was closed", route->rail->provider));
    if (peer->failure != PP_OK)
        return;
    ppi_route_report_closed(route, route->epoch);
    if (carried_frames) {
        ppi_outbox_use_link(peer, any_link_up(peer));
        ppi_count(peer->lane, PPI_FAILOVERS, !peer->said_goodbye);
    }
    if (!any_link_up(peer))
        peer->unlinked_since = ppi_now(peer->lane);
}

/* pp_last_error says what happened. */
static void note_failure(struct ppi_route *route, bool peer_is_gone)
{
    struct ppi_peer *peer = route->peer;
    ppi_log(&peer->lane->job->log, PPI_LOG_DEBUG, "link to rank %d: %s", peer->rank,
            pp_last_error());
    if (peer_is_gone)
        ppi_peer_lose(peer, PP_ERR_PEER_LOST);
    else
        ppi_peer_set_reason(peer);
    route->retry_at =
        ppi_now(peer->lane) + (FIRST_RETRY << ppi_min(route->failures++, MOST_DOUBLINGS));
}

static void connect_route(struct ppi_route *route)
{
    const struct ppi_peer *peer = route->peer;
    const pp_port *lane = peer->lane;
    uint32_t odd = lane->job->rank < peer->rank;
    const struct ppi_hello hello = {
        .source = (uint32_t)lane->job->rank,
        .target = (uint32_t)peer->rank,
        .lane = (uint32_t)lane->index,
        .epoch = (route->epoch | 1) + 1 + odd,
    };
    struct ppi_link *link;
    pp_status status = route->rail->ops->connect(
        route->rail, address_of(lane, peer->rank, route->id), &hello, &link);
    if (status != PP_OK) {
        note_failure(route, status == PP_ERR_PEER_LOST);
        return;
    }
    adopt_link(route, link, hello.epoch);
    if (link->is_up)
        come_up(route);
}

void ppi_routes_connect(struct ppi_peer *peer)
{
    /* After both goodbyes, a link that breaks is the peer leaving. */
    if (peer->got_goodbye && peer->said_goodbye)
        return;
    for (int i = 0; i < peer->route_count && peer->failure == PP_OK; i++) {
        struct ppi_route *route = &peer->routes[i];
        if (!route->link && ppi_now(peer->lane) >= route->retry_at)
            connect_route(route);
        if (!route->link)
            ppi_peer_stall(peer, route->retry_at);
    }
}

static const struct ppi_link *any_link_pending(const struct ppi_peer *peer)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].link && !peer->routes[i].is_up)
            return peer->routes[i].link;
    return NULL;
}

static void enforce_connect_timeout(struct ppi_peer *peer)
{
    const struct ppi_job *job = peer->lane->job;
    const struct ppi_link *pending = any_link_pending(peer);
    /* A running rank may compute for hours before it accepts. At start and close, none does. */
    if (peer->unlinked_since == PPI_NEVER || (pending && job->phase == PPI_RUNNING))
        return;
    uint64_t deadline = peer->unlinked_since + job->settings.connect_timeout;
    if (ppi_now(peer->lane) < deadline) {
        ppi_peer_stall(peer, deadline);
        return;
    }
    if (pending)
        ppi_set_error("no answer from %s", pending->destination);
    else
        ppi_set_error("%s", peer->reason ? peer->reason : "no link");
    ppi_peer_lose(peer,
                  ppi_fail(PP_ERR_PEER_LOST,
                           "it could not be reached within %s (%s); check the network, and "
                           "set PP_PORT_RANGE if there is a firewall",
                           ppi_time_text(job->settings.connect_timeout).text, pp_last_error()));
}

static void enforce_start_deadline(struct ppi_peer *peer)
{
    const struct ppi_job *job = peer->lane->job;
    if (ppi_now(peer->lane) < job->start_deadline) {
        ppi_peer_stall(peer, job->start_deadline);
        return;
    }
    const struct ppi_link *pending = any_link_pending(peer);
    ppi_peer_lose(peer, ppi_fail(PP_ERR_BOOTSTRAP,
                                 "it did not answer%s%s within %s; check that it is running and "
                                 "reachable, or raise PP_BOOTSTRAP_TIMEOUT",
                                 pending ? " at " : "", pending ? pending->destination : "",
                                 ppi_time_text(job->settings.bootstrap_timeout).text));
}

static void close_condemned(struct ppi_peer *peer)
{
    for (int i = 0; i < peer->route_count; i++)
        if (peer->routes[i].link && (peer->routes[i].must_close || peer->failure != PP_OK))
            close_link(&peer->routes[i]);
}

void ppi_routes_tend(struct ppi_peer *peer)
{
    struct ppi_sentence sentence;
    ppi_save_error(&sentence);
    close_condemned(peer);
    ppi_routes_connect(peer);
    if (peer->failure == PP_OK)
        enforce_connect_timeout(peer);
    if (peer->failure == PP_OK && peer->lane->job->phase == PPI_STARTING)
        enforce_start_deadline(peer);
    if (peer->failure != PP_OK) {
        close_condemned(peer);
        ppi_outbox_discard(peer);
    }
    ppi_restore_error(&sentence);
}

bool ppi_routes_are_cut(const struct ppi_peer *peer)
{
    return peer->failure != PP_OK && !any_link_up(peer);
}

void ppi_route_condemn(struct ppi_route *route, uint32_t epoch)
{
    if (route->link && route->epoch == epoch) {
        route->must_close = true;
        ppi_peer_attend(route->peer);
    }
}

/* The route that a request is for, or NULL if it is to be turned down. */
static struct ppi_route *route_for(pp_port *lane, int rail_index, const struct ppi_hello *hello)
{
    const struct ppi_job *job = lane->job;
    if (job->is_cut_off || hello->source >= (uint32_t)job->size ||
        hello->target != (uint32_t)job->rank || hello->lane != (uint32_t)lane->index)
        return NULL;
    struct ppi_peer *peer = ppi_peer_get(lane, (int)hello->source);
    if (!peer || peer->failure != PP_OK)
        return NULL;
    struct ppi_route *route = ppi_route_find(peer, (unsigned)rail_index);
    return route && hello->epoch > route->epoch ? route : NULL;
}

static void answer_request(pp_port *lane, int rail_index, const struct ppi_change *request)
{
    const struct ppi_rail_ops *ops = request->link->rail->ops;
    struct ppi_route *route = route_for(lane, rail_index, &request->hello);
    if (!route) {
        ops->close(request->link);
        return;
    }
    if (route->link)
        close_link(route);
    adopt_link(route, request->link, request->hello.epoch);
    ops->accept(request->link);
}

bool ppi_routes_follow_changes(pp_port *lane)
{
    struct ppi_sentence sentence;
    ppi_save_error(&sentence);
    bool any = false;
    for (int i = 0; i < lane->job->rail_count; i++) {
        struct ppi_rail *rail = lane->rails[i];
        for (struct ppi_change change; rail && rail->ops->next_change(rail, &change); any = true) {
            struct ppi_route *route = change.link->route;
            if (change.kind == PPI_LINK_REQUESTED) {
                answer_request(lane, i, &change);
            } else if (change.kind == PPI_LINK_UP) {
                come_up(route);
            } else {
                /* However long it took to say so, it is there, and is likely making a link itself.
                 */
                if (change.kind == PPI_LINK_DECLINED && route->failures == 0 &&
                    !any_link_up(route->peer))
                    route->peer->unlinked_since = ppi_now(lane);
                note_failure(route, change.kind == PPI_LINK_GONE);
                close_link(route);
            }
        }
    }
    ppi_restore_error(&sentence);
    return any;
}
