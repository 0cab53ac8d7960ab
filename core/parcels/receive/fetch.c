/* Moves a rendezvous in stripes, as the stripe plan cuts them.
 *
 * Either the sender is granted a stripe and writes it, or this rank reads the stripe. On a link
 * that can do both, reads and writes alternate, so that the cores at both ends copy at once, unless
 * the link prefers writes. Short chunks go by pull.c instead. */
#include "core/parcels/receive/fetch.h"

#include "base/units.h"
#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/route.h"
#include "core/parcels/grant.h"
#include "core/parcels/receive/budget.h"
#include "core/parcels/receive/pull.h"

/* The limit on one parcel's stripes under way is the larger of MOST_STRIPES and STRIPES_A_ROUTE for
 * each route. */
enum { MOST_STRIPES = 32, STRIPES_A_ROUTE = 10 };
/* A stripe whose memory cannot be registered is halved, down to this size. */
enum { LEAST_GRANT = 4 * PPI_KIB };
/* A stripe of placed memory that cannot be registered lands in a bounce buffer, and is copied from
 * there. A parcel has at most MOST_BOUNCES such buffers at a time. */
enum { LARGEST_BOUNCE = PPI_COPY_SLICE, MOST_BOUNCES = 4 };

struct stripe {
    struct ppi_list node; /* In its arrival's `stripes`. */
    struct ppi_grant grant;
    struct ppi_operation operation;
    struct ppi_arrival *arrival;
    struct ppi_stripe plan;
    bool prefers_read;
    bool awaits_room; /* The stripe has a route, but is not posted. */
    uint32_t part;
    uint64_t offset;
    uint64_t gives_up_at;     /* 0, unless not even LEAST_GRANT could be registered. */
    struct ppi_buffer bounce; /* Empty unless the granted write goes there. */
};

/* Returns a part's local and remote addresses. The size is 0 for a chunk that came in the packed
 * payload. */
static struct ppi_transfer part_of(const struct ppi_arrival *arrival, size_t part)
{
    if (part == 0)
        return (struct ppi_transfer){.local = arrival->packed,
                                     .size = arrival->announced.packed_size,
                                     .address = arrival->announced.packed_address};
    const struct ppi_chunk_entry *entry = &ppi_arrival_entries(arrival)[part - 1];
    return (struct ppi_transfer){.local = (void *)arrival->chunks[part - 1].data,
                                 .size = entry->address ? entry->size : 0,
                                 .address = entry->address};
}

/* ---- The buffers ---- */

/* Returns false if memory has run out. */
static bool open_buffers(struct ppi_arrival *arrival)
{
    pp_port *lane = arrival->peer->lane;
    const struct ppi_announcement *announced = &arrival->announced;
    const bool is_packed = arrival->next_part == 0, is_own = is_packed || arrival->landing;
    const size_t count = is_own ? 1 : announced->chunk_count;
    struct ppi_buffer *buffers = ppi_pool_take(&lane->pool, count * sizeof *buffers);
    if (!buffers)
        return false;
    arrival->buffers = buffers;
    arrival->buffer_count = count;
    if (is_own) {
        ppi_buffer_open(lane, buffers,
                        is_packed ? (pp_chunk){arrival->packed, announced->packed_size}
                                  : (pp_chunk){arrival->landing, announced->landing_size},
                        PPI_OF_POOL);
        return true;
    }
    for (size_t i = 0; i < count; i++) {
        const struct ppi_transfer part = part_of(arrival, 1 + i);
        ppi_buffer_open(lane, &buffers[i], (pp_chunk){part.local, part.size}, PPI_OF_PROGRAM);
    }
    return true;
}

static void close_buffers(struct ppi_arrival *arrival)
{
    pp_port *lane = arrival->peer->lane;
    for (size_t i = 0; i < arrival->buffer_count; i++)
        ppi_buffer_close(lane, &arrival->buffers[i]);
    ppi_pool_give(&lane->pool, arrival->buffers, arrival->buffer_count * sizeof *arrival->buffers);
    arrival->buffers = NULL;
    arrival->buffer_count = 0;
}

static struct ppi_buffer *buffer_of(const struct stripe *stripe)
{
    const struct ppi_arrival *arrival = stripe->arrival;
    return &arrival->buffers[arrival->buffer_count > 1 ? stripe->part - 1 : 0];
}

static uint64_t offset_in_buffer(const struct stripe *stripe)
{
    const uint8_t *part = part_of(stripe->arrival, stripe->part).local;
    return (uint64_t)(part - buffer_of(stripe)->data) + stripe->offset;
}

static void free_bounce(struct stripe *stripe)
{
    pp_port *lane = stripe->arrival->peer->lane;
    const uint64_t size = stripe->bounce.size;
    ppi_buffer_close(lane, &stripe->bounce);
    ppi_pool_give(&lane->pool, stripe->bounce.data, size);
    stripe->arrival->bounce_count--;
}

/* ---- The stripes ---- */

static void free_stripe(struct stripe *stripe)
{
    assert(!stripe->plan.route && stripe->arrival->stripe_count > 0);
    ppi_list_remove(&stripe->node);
    stripe->arrival->stripe_count--;
    ppi_pool_give(&stripe->arrival->peer->lane->pool, stripe, sizeof *stripe);
}

static void end_stripe(struct ppi_operation *operation, bool has_landed)
{
    struct stripe *stripe = PPI_OWNER(operation, struct stripe, operation);
    struct ppi_peer *peer = stripe->arrival->peer;
    if (stripe->bounce.size > 0) {
        if (has_landed && stripe->arrival->is_placed)
            ppi_buffer_write(*buffer_of(stripe), offset_in_buffer(stripe), stripe->bounce.data,
                             stripe->bounce.size);
        free_bounce(stripe);
    }
    ppi_stripe_end(&stripe->plan, has_landed);
    if (has_landed) {
        ppi_count(peer->lane, PPI_RMA_BYTES, stripe->plan.size);
        peer->bytes_received += stripe->plan.size;
        ppi_budget_note_progress(stripe->arrival);
        free_stripe(stripe);
    }
}

static void add_stripe(struct stripe *stripe, struct ppi_arrival *arrival, struct ppi_stripe plan,
                       uint32_t part, uint64_t offset)
{
    *stripe = (struct stripe){
        .grant.operation = &stripe->operation,
        .operation = {end_stripe},
        .arrival = arrival,
        .plan = plan,
        .part = part,
        .offset = offset,
    };
    arrival->stripe_count++;
    ppi_list_append(&arrival->stripes, &stripe->node);
}

/* Closing a lossless link loses its peer, so a write that was granted on one cannot be stopped. */
static bool must_not_grant_in_place(const struct stripe *stripe)
{
    return stripe->arrival->may_be_unplaced && stripe->plan.route->rail->caps.lossless;
}

static bool may_bounce(const struct stripe *stripe)
{
    return (stripe->plan.route->rail->caps.holds_buffers || must_not_grant_in_place(stripe)) &&
           buffer_of(stripe)->origin == PPI_OF_PROGRAM;
}

/* Opens a grant for the first `size` bytes of the stripe, in their place. */
static pp_status open_in_place(struct stripe *stripe, uint64_t size, struct ppi_error *error)
{
    if (must_not_grant_in_place(stripe))
        return ppi_out_of_memory_with(error, "a bounce buffer");
    return ppi_grant_open(&stripe->grant, stripe->plan.route, buffer_of(stripe),
                          offset_in_buffer(stripe), size, error);
}

static bool open_in_bounce(struct stripe *stripe, uint64_t size)
{
    pp_port *lane = stripe->arrival->peer->lane;
    const bool has_room = size <= LARGEST_BOUNCE && stripe->arrival->bounce_count < MOST_BOUNCES;
    void *bytes = has_room && may_bounce(stripe) ? ppi_pool_take(&lane->pool, size) : NULL;
    if (!bytes)
        return false;
    stripe->arrival->bounce_count++;
    ppi_buffer_open(lane, &stripe->bounce, (pp_chunk){bytes, size}, PPI_OF_POOL);
    struct ppi_error error;
    if (ppi_grant_open(&stripe->grant, stripe->plan.route, &stripe->bounce, 0, size, &error) ==
        PP_OK)
        return true;
    free_bounce(stripe);
    return false;
}

/* Grants the first `size` bytes of the stripe, and makes the rest a new stripe. */
static bool open_shorter_grant(struct stripe *stripe, uint64_t size, bool tries_in_place)
{
    struct ppi_pool *pool = &stripe->arrival->peer->lane->pool;
    struct ppi_error error;
    struct stripe *rest = ppi_pool_take(pool, sizeof *rest);
    if (!rest || !((tries_in_place && open_in_place(stripe, size, &error) == PP_OK) ||
                   open_in_bounce(stripe, size))) {
        ppi_pool_give(pool, rest, sizeof *rest);
        return false;
    }
    add_stripe(rest, stripe->arrival, ppi_stripe_split(&stripe->plan, size), stripe->part,
               stripe->offset + size);
    return true;
}

/* For a stripe that cannot be registered in its place. With `may_halve`, grants as much of the
 * stripe as can be registered. */
static bool open_otherwise(struct stripe *stripe, bool may_halve)
{
    if (stripe->plan.size > LARGEST_BOUNCE ? open_shorter_grant(stripe, LARGEST_BOUNCE, false)
                                           : open_in_bounce(stripe, stripe->plan.size))
        return true;
    for (uint64_t size = stripe->plan.size; may_halve && size > LEAST_GRANT;) {
        size = ppi_round_up(size / 2, PPI_CACHE_LINE);
        if (open_shorter_grant(stripe, size, true))
            return true;
    }
    return false;
}

/* Registration may fail because locked memory is short. The lane's own transfers are sure to give
 * some back, and the transfers of other lanes may. After false, the stripe is waiting, or its peer
 * is lost. */
static bool open_grant(struct stripe *stripe, struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    const pp_port *lane = peer->lane;
    const bool is_alone = lane->operations == 0 && !ppi_has_grants(lane);
    struct ppi_error error;
    const pp_status status = open_in_place(stripe, stripe->plan.size, &error);
    if (status == PP_OK || open_otherwise(stripe, is_alone)) {
        stripe->gives_up_at = 0;
        return true;
    }
    const uint64_t now = ppi_now(lane);
    if (!is_alone) {
        stripe->gives_up_at = 0;
    } else if (stripe->gives_up_at == 0) {
        stripe->gives_up_at = now + lane->job->settings.peer_timeout;
    } else if (now >= stripe->gives_up_at) {
        ppi_peer_lose(peer, status, error.text);
        ppi_stripe_withdraw(&stripe->plan);
        return false;
    }
    stripe->awaits_room = true;
    ppi_peer_stall(peer, now + PPI_MILLISECOND);
    return false;
}

static void grant(struct stripe *stripe, struct ppi_route *route)
{
    if (!open_grant(stripe, route))
        return;
    const struct ppi_control control = {
        .kind = PPI_CONTROL_GRANT,
        .route = route->id,
        .epoch = route->epoch,
        .offer = stripe->arrival->announced.offer,
        .part = stripe->part,
        .tag = stripe->grant.tag,
        .offset = stripe->offset,
        .size = stripe->plan.size,
        .address = stripe->grant.registration.address,
        .key = stripe->grant.registration.key,
    };
    ppi_outbox_add_control(route->peer, &control);
}

static void start_stripe(struct stripe *stripe)
{
    struct ppi_route *route = stripe->plan.route;
    struct ppi_transfer transfer = part_of(stripe->arrival, stripe->part);
    transfer.local = (uint8_t *)transfer.local + stripe->offset;
    transfer.address += stripe->offset;
    transfer.size = stripe->plan.size;

    const struct ppi_rail_ops *ops = route->rail->ops;
    ppi_monitor_note_send(route);
    if (!route->link->can_read || (!stripe->prefers_read && route->rail->caps.write)) {
        grant(stripe, route);
    } else if (ops->read(route->link, &transfer, &stripe->operation) == PPI_NO_ROOM) {
        stripe->awaits_room = true;
        ppi_peer_stall(route->peer, PPI_NEVER);
    } else {
        route->peer->lane->operations++;
    }
}

static void count_into_fetch(struct ppi_fetch_time *fetch, const struct ppi_stripe *plan)
{
    const struct ppi_route *route = plan->route;
    const struct ppi_rail_ops *ops = route->rail->ops;
    if (fetch->bytes == 0 && route->rail->caps.fetch_tuning) {
        fetch->began = ppi_now(route->peer->lane);
        fetch->prefers_write = ops->prefers_write(route->link);
    }
    fetch->bytes += plan->size;
}

/* Cuts the next stripe and starts it. Returns false if no route takes a stripe now. */
static bool cut_stripe(struct ppi_arrival *arrival, uint64_t part_size)
{
    struct ppi_peer *peer = arrival->peer;
    struct ppi_stripe plan;
    arrival->striping.size = part_size;
    if (!ppi_stripe_begin(peer, &arrival->striping, part_size - arrival->next_offset, &plan))
        return false;
    struct stripe *stripe = ppi_pool_take(&peer->lane->pool, sizeof *stripe);
    if (!stripe) {
        ppi_stripe_withdraw(&plan);
        ppi_peer_lose_for_memory(peer);
        return false;
    }
    count_into_fetch(&arrival->fetch, &plan);
    const bool is_our_turn = arrival->stripes_cut++ % 2 == 0;
    add_stripe(stripe, arrival, plan, (uint32_t)arrival->next_part, arrival->next_offset);
    /* A part that is a single stripe is read, so that it needs nothing more from the sender. */
    stripe->prefers_read = plan.size == part_size || must_not_grant_in_place(stripe) ||
                           (is_our_turn && !arrival->fetch.prefers_write);
    arrival->next_offset += plan.size;
    start_stripe(stripe);
    return true;
}

/* A stripe that waited for room is planned again, since its link may have closed meanwhile. */
static void withdraw_if_waiting(struct stripe *stripe)
{
    if (stripe->awaits_room)
        ppi_stripe_withdraw(&stripe->plan);
    stripe->awaits_room = false;
}

void ppi_fetch_begin(struct ppi_arrival *arrival, size_t first_part, size_t end_part)
{
    arrival->next_part = first_part;
    arrival->end_part = end_part;
    arrival->next_offset = 0;
    arrival->stripes_cut = 0;
    arrival->striping = (struct ppi_striping){.direction = PPI_INBOUND};
}

bool ppi_fetch_continue(struct ppi_arrival *arrival)
{
    struct ppi_peer *peer = arrival->peer;
    if (!arrival->buffers && arrival->next_part < arrival->end_part && !open_buffers(arrival)) {
        ppi_peer_lose_for_memory(peer);
        return false;
    }
    PPI_EACH (struct stripe, stripe, &arrival->stripes) {
        if (stripe->awaits_room && ppi_route_is_up(stripe->plan.route)) {
            stripe->awaits_room = false;
            start_stripe(stripe);
            continue;
        }
        withdraw_if_waiting(stripe);
        /* A repeated stripe chooses its own pairs, because `striping` may be for a later part. */
        struct ppi_striping alone = {.size = stripe->plan.size, .direction = PPI_INBOUND};
        if (!stripe->plan.route && ppi_stripe_repeat(peer, &alone, &stripe->plan))
            start_stripe(stripe);
    }
    const uint64_t most = ppi_max(MOST_STRIPES, STRIPES_A_ROUTE * (uint64_t)ppi_route_count(peer));
    while (arrival->next_part < arrival->end_part) {
        uint64_t part_size = part_of(arrival, arrival->next_part).size;
        if (arrival->next_offset == part_size)
            ppi_fetch_begin(arrival, arrival->next_part + 1, arrival->end_part);
        else if (ppi_pull_suits(arrival)
                     ? !ppi_pull_begin(arrival)
                     : arrival->stripe_count >= most || !cut_stripe(arrival, part_size))
            return false;
    }
    if (arrival->stripe_count > 0 || arrival->pull_count > 0)
        return false;
    if (arrival->buffers)
        close_buffers(arrival);
    struct ppi_link *link = ppi_frame_link(peer);
    if (arrival->fetch.bytes > 0 && link && link->rail->caps.fetch_tuning)
        link->rail->ops->note_fetch(link, &arrival->fetch, ppi_now(peer->lane));
    arrival->fetch.bytes = 0;
    return true;
}

bool ppi_fetch_abandon(struct ppi_arrival *arrival)
{
    if (arrival->pull_count > 0)
        ppi_pulls_abandon(arrival);
    PPI_EACH (struct stripe, stripe, &arrival->stripes) {
        withdraw_if_waiting(stripe);
        if (!stripe->plan.route)
            free_stripe(stripe);
    }
    if (arrival->stripe_count == 0)
        close_buffers(arrival);
    return arrival->stripe_count == 0;
}

bool ppi_fetch_unplace(struct ppi_arrival *arrival, bool closes_links)
{
    assert(arrival->may_be_unplaced);
    ppi_fetch_abandon(arrival);
    bool is_free = true;
    PPI_EACH (const struct stripe, stripe, &arrival->stripes) {
        struct ppi_route *route = stripe->plan.route;
        is_free &= stripe->bounce.size > 0;
        if (closes_links && stripe->bounce.size == 0 && !route->rail->caps.lossless)
            ppi_route_request_close(route, route->epoch);
    }
    arrival->is_placed &= !is_free;
    return is_free;
}

bool ppi_fetch_decline(struct ppi_arrival *arrival, bool closes_links)
{
    arrival->is_declined = true;
    ppi_peer_schedule(arrival->peer);
    return ppi_fetch_unplace(arrival, closes_links);
}
