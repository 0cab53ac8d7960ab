/* Applies the stripe plan to a peer's routes, and makes their links once bulk data needs them. */
#include "core/link/routes/stripes.h"

#include "base/units.h"
#include "core/link/outbox.h"
#include "core/link/routes/pairing.h"
#include "core/link/routes/polling.h"
#include "core/link/routes/route.h"
#include "core/link/routes/stripe_plan.h"

/* How long a transfer waits for a link that is being made for the first time. */
#define FIRST_LINK_WAIT (250 * PPI_MILLISECOND)

static bool is_expected_up(const struct ppi_route *route, uint64_t now)
{
    return !route->has_been_up && route->failures == 0 &&
           (route->first_tried == PPI_NEVER || now < route->first_tried + FIRST_LINK_WAIT);
}

static bool has_ready_link(const struct ppi_pair *pair)
{
    for (int i = 0; i < pair->route_count; i++)
        if (ppi_route_is_ready(&pair->routes[i]))
            return true;
    return false;
}

static bool is_usable(const struct ppi_pair *pair, uint64_t now)
{
    return has_ready_link(pair) || (!pair->is_spare && is_expected_up(pair->routes, now));
}

/* A route that has never worked is not tried again once `connect_timeout` has passed. */
static void connect_if_due(struct ppi_route *route, uint64_t now)
{
    const uint64_t timeout = route->peer->lane->job->settings.connect_timeout;
    if (route->link || now < route->retry_at ||
        (!route->has_been_up && route->failures > 0 && now >= route->first_tried + timeout))
        return;
    ppi_route_connect(route, false);
    /* A transfer that was waiting for this route must choose again. */
    if (!route->link)
        ppi_peer_schedule(route->peer);
}

/* Keeps the buffer on the pairs that it began with, while any of those pairs is usable. */
static void choose_pairs(struct ppi_peer *peer, struct ppi_striping *striping, uint64_t now)
{
    struct ppi_stripe_spread *spread = &peer->spread;
    const struct ppi_nic *nics[PPI_MAX_PAIRS];
    uint64_t usable = 0;
    for (int i = 0; i < peer->routes.pair_count; i++) {
        nics[i] = is_usable(&peer->routes.pairs[i], now) ? peer->routes.pairs[i].ours : NULL;
        usable |= (uint64_t)(nics[i] != NULL) << i;
    }
    if (spread->most_pairs >= peer->routes.pair_count) {
        striping->pairs = usable;
    } else if (!(striping->pairs &= usable)) {
        const uint32_t draw = ppi_scatter(now + spread->turn);
        striping->pairs = ppi_pairs_for_buffer(nics, peer->routes.pair_count, spread->affinity,
                                               spread->most_pairs, draw);
    }
}

static struct ppi_stripe_bounds bounds_for(const struct ppi_peer *peer,
                                           const struct ppi_striping *striping)
{
    const struct ppi_pair *pair = &peer->routes.pairs[__builtin_ctzll(striping->pairs)];
    const struct ppi_rail *rail = pair->routes->rail;
    return (struct ppi_stripe_bounds){
        .size = striping->size,
        .least = rail->min_stripe,
        .most = rail->max_stripe,
        .pairs = (unsigned)__builtin_popcountll(striping->pairs),
        /* A link that can both read and write counts as two, since a core at each end copies. */
        .links = (unsigned)pair->route_count * (rail->caps.read && rail->caps.write ? 2 : 1),
    };
}

/* Connects the routes that the transfer needs. A lone transfer of one stripe needs only one
 * link. */
static void make_links(struct ppi_peer *peer, const struct ppi_striping *striping,
                       const struct ppi_stripe_bounds *bounds, uint64_t now)
{
    const bool needs_all =
        peer->spread.under_way > 0 || ppi_plan_even(bounds, bounds->size) < bounds->size;
    for (int i = 0; i < peer->routes.pair_count && !needs_all; i++)
        if (striping->pairs >> i & 1 && has_ready_link(&peer->routes.pairs[i]))
            return;
    for (int i = 0; i < peer->routes.pair_count; i++) {
        const struct ppi_pair *pair = &peer->routes.pairs[i];
        /* A failed pair still retries one link, so that the pair is used again once it works. */
        const bool is_chosen = striping->pairs >> i & 1;
        if (!is_chosen && (pair->is_spare || is_usable(pair, now)))
            continue;
        for (int k = 0; k < (is_chosen && needs_all ? pair->route_count : 1); k++)
            connect_if_due(&pair->routes[k], now);
    }
}

static bool await_if_expected(struct ppi_route *route, uint64_t now)
{
    if (!route->link || !is_expected_up(route, now))
        return false;
    ppi_peer_stall(route->peer, route->first_tried + FIRST_LINK_WAIT);
    return true;
}

/* A pair's stripes take its links round-robin. */
static struct ppi_route *next_route(struct ppi_pair *pair, uint64_t now)
{
    for (int i = 0; i < pair->route_count; i++) {
        struct ppi_route *route = &pair->routes[pair->turn];
        if (!ppi_route_is_ready(route) && await_if_expected(route, now))
            return NULL;
        pair->turn = (pair->turn + 1) % pair->route_count;
        if (ppi_route_is_ready(route))
            return route;
    }
    return NULL;
}

static struct ppi_route *choose_by_speed(struct ppi_peer *peer, const struct ppi_striping *striping,
                                         const struct ppi_stripe_bounds *bounds, uint64_t left,
                                         uint64_t now, uint64_t *size)
{
    struct ppi_pair *pairs[PPI_MAX_PAIRS];
    struct ppi_throughput *throughputs[PPI_MAX_PAIRS];
    int count = 0;
    for (unsigned i = 0; i < (unsigned)peer->routes.pair_count; i++) {
        unsigned index = (peer->spread.turn + i) % (unsigned)peer->routes.pair_count;
        struct ppi_pair *pair = &peer->routes.pairs[index];
        if (!(striping->pairs >> index & 1))
            continue;
        if (has_ready_link(pair)) {
            pairs[count] = pair;
            throughputs[count++] = &pair->throughputs[striping->direction];
        } else {
            await_if_expected(pair->routes, now);
        }
    }
    uint64_t planned;
    int taker = ppi_plan_next(bounds, left, throughputs, count, now, &planned);
    struct ppi_route *route = taker < 0 ? NULL : next_route(pairs[taker], now);
    if (!route)
        return NULL;
    *size = *size ? *size : planned;
    ppi_plan_note_begun(throughputs, count, taker, *size, now);
    peer->spread.turn++;
    return route;
}

/* Whether stripes are scheduled by measured speed. During a fallback, they stay on the pair that
 * carries the frames. */
static bool is_scheduled_by_speed(const struct ppi_pair *pair)
{
    return pair->routes->peer->routes.pair_count > 1 && !pair->is_fallback;
}

/* A `size` of 0 leaves the stripe's size to the plan. */
static bool begin(struct ppi_peer *peer, struct ppi_striping *striping, uint64_t left,
                  uint64_t size, struct ppi_stripe *stripe)
{
    if (ppi_peer_is_lost(peer) || !ppi_frame_link(peer))
        return false;
    struct ppi_pair *frame_pair = ppi_frame_link(peer)->route->pair;
    const uint64_t now = peer->routes.count > 1 ? ppi_now(peer->lane) : 0;
    if (is_scheduled_by_speed(frame_pair))
        choose_pairs(peer, striping, now);
    else
        striping->pairs = UINT64_C(1) << (frame_pair - peer->routes.pairs);
    if (!striping->pairs)
        return false;
    const struct ppi_stripe_bounds bounds = bounds_for(peer, striping);
    if (peer->routes.count > 1 && !frame_pair->is_fallback)
        make_links(peer, striping, &bounds, now);

    struct ppi_route *route = is_scheduled_by_speed(frame_pair)
                                  ? choose_by_speed(peer, striping, &bounds, left, now, &size)
                                  : next_route(frame_pair, now);
    if (!route)
        return false;
    *stripe =
        (struct ppi_stripe){route, size ? size : ppi_plan_even(&bounds, left), striping->direction};
    assert(ppi_route_is_ready(route) && stripe->size <= left);
    peer->spread.under_way++;
    ppi_poll_often(peer->lane, route->rail);
    return true;
}

bool ppi_stripe_begin(struct ppi_peer *peer, struct ppi_striping *striping, uint64_t left,
                      struct ppi_stripe *stripe)
{
    return begin(peer, striping, left, 0, stripe);
}

bool ppi_stripe_repeat(struct ppi_peer *peer, struct ppi_striping *striping,
                       struct ppi_stripe *stripe)
{
    return begin(peer, striping, stripe->size, stripe->size, stripe);
}

static void take_off_route(struct ppi_stripe *stripe, bool has_landed)
{
    struct ppi_peer *peer = stripe->route->peer;
    if (is_scheduled_by_speed(stripe->route->pair))
        ppi_plan_note_ended(&stripe->route->pair->throughputs[stripe->direction], stripe->size,
                            has_landed, ppi_now(peer->lane));
    assert(peer->spread.under_way > 0);
    peer->spread.under_way--;
    stripe->route = NULL;
}

void ppi_stripe_end(struct ppi_stripe *stripe, bool has_landed)
{
    struct ppi_route *route = stripe->route;
    if (has_landed) {
        ppi_count(route->peer->lane, PPI_STRIPES, 1);
        ppi_count_on_rail(route->rail, stripe->size);
    }
    take_off_route(stripe, has_landed);
    ppi_peer_schedule(route->peer);
}

void ppi_stripe_withdraw(struct ppi_stripe *stripe)
{
    /* The withdrawn stripe's link keeps its turn. */
    struct ppi_pair *pair = stripe->route->pair;
    pair->turn = (int)(stripe->route - pair->routes);
    take_off_route(stripe, false);
}

struct ppi_stripe ppi_stripe_split(struct ppi_stripe *stripe, uint64_t size)
{
    assert(size > 0 && size < stripe->size);
    const struct ppi_stripe rest = {NULL, stripe->size - size, stripe->direction};
    struct ppi_pair *pair = stripe->route->pair;
    if (is_scheduled_by_speed(pair))
        ppi_plan_note_ended(&pair->throughputs[rest.direction], rest.size, false, 0);
    stripe->size = size;
    return rest;
}
