/* Stripes an access (a put or a get) over the links. Each part of the access is one RMA write or
 * read. The signal of pp_put_signal travels as the tag (remote CQ data) of the last write.
 *
 * The region's owner acknowledges signals with a cumulative count for each link, in a TAKEN
 * message. When a link breaks, nothing is retransmitted until the owner has closed its end too, and
 * has sent the final count in a SETTLED message. Thus no signal arrives twice, and no stale write
 * lands after its access is done.
 *
 * An RDMA NIC acknowledges a write that it has received, while the bytes may still be on their way
 * to memory. On such a rail a write with no signal has landed only once a flush has completed: a
 * read of one byte on the write's link. A flush needs nothing of the owner's processor. */
#include "core/memory/rma.h"

#include "core/link/routes/route.h"
#include "core/memory/attachment.h"
#include "core/memory/control.h"
#include "core/memory/request.h"
#include "core/memory/spans.h"

/* Signals cost no credits, so a window of unacknowledged signals bounds them instead. One signal in
 * every SIGNALS_PER_ACK asks for an acknowledgement. */
enum { SIGNAL_WINDOW = 128, SIGNALS_PER_ACK = SIGNAL_WINDOW * 3 / 4 };
enum { MAX_STRIPES = 64 };

/* Ends the part if the rail has finished with it and its outcome is known: the part has landed, the
 * peer is lost, or the link's final count has arrived. */
static void end_if_known(struct ppi_part *part)
{
    struct ppi_peer *peer = part->access->peer;
    bool is_disconnected = ppi_peer_is_disconnected(peer);
    if (part->is_posted ||
        !(part->has_landed || is_disconnected || part->epoch <= part->route->signals.settled_epoch))
        return;
    assert(part->access->rma_in_flight > 0);
    part->access->rma_in_flight--;
    if (part->stripe.route) {
        ppi_stripe_end(&part->stripe, part->has_landed);
        peer->memory.stripes--;
    }
    if (part->has_landed) {
        ppi_count(peer->lane, PPI_RMA_BYTES, part->range.size);
        ppi_count_accessed(peer, &part->access->args, part->range.size);
    } else if (part->is_last)
        ppi_peer_count_handled(peer); /* Quiescence must not wait for a lost signal. */
    ppi_part_end(part, part->has_landed ? PP_OK : is_disconnected ? peer->failure : PP_AGAIN);
}

/* If the part's link has closed, the part waits for the link's final count, and is retransmitted.
 */
static void post_flush(struct ppi_part *part)
{
    struct ppi_route *route = part->route;
    if (!ppi_route_has_link(route, part->epoch))
        return;
    const struct ppi_remote_key *key = &part->access->attachment->keys[route->id];
    const struct ppi_transfer read = {&part->flushed_byte, 1, key->flush_address,
                                      .key = key->flush_key};
    ppi_monitor_note_send(route);
    if (route->rail->ops->read_registered(route->link, &read, &part->operation) == PPI_NO_ROOM) {
        route->peer->memory.has_flush_due = true;
        ppi_peer_stall(route->peer, PPI_NEVER);
        return;
    }
    part->flush = PPI_FLUSH_POSTED;
    part->is_posted = true;
    route->peer->lane->operations++;
}

void ppi_rma_post_flushes(struct ppi_peer *peer)
{
    peer->memory.has_flush_due = false;
    PPI_EACH (struct ppi_part, part, &peer->memory.rma_in_flight)
        if (part->flush == PPI_FLUSH_DUE)
            post_flush(part);
}

static bool needs_flush(const struct ppi_part *part)
{
    return part->route->rail->caps.acks_early && part->access->args.opcode != PPI_GET &&
           part->flush == PPI_NO_FLUSH;
}

static void finish_transfer(struct ppi_operation *operation, bool succeeded)
{
    struct ppi_part *part = PPI_OWNER(operation, struct ppi_part, operation);
    part->is_posted = false;
    if (!succeeded) {
        ppi_route_request_close(part->route, part->epoch);
    } else if (part->is_last) {
        /* A part with a signal has landed only once the owner has counted the signal. */
    } else if (needs_flush(part)) {
        part->flush = PPI_FLUSH_DUE;
        post_flush(part);
    } else {
        part->has_landed = true;
    }
    end_if_known(part);
}

bool ppi_rma_take_signal_count(struct ppi_route *route, const struct ppi_region_control *signals)
{
    if (ppi_route_has_link(route, signals->epoch)) {
        if (ppi_is_before(route->signals.sent, signals->number))
            return false;
        route->signals.acked = signals->number;
    }
    if (signals->kind == PPI_CONTROL_SETTLED) {
        route->signals.settled_epoch = signals->epoch;
        ppi_route_request_close(route, signals->epoch);
    }
    PPI_EACH (struct ppi_part, part, &route->peer->memory.rma_in_flight)
        if (part->route == route && part->epoch == signals->epoch) {
            part->has_landed |=
                part->is_last && ppi_is_before(part->signal_number, signals->number);
            end_if_known(part);
        }
    ppi_peer_schedule_outbox(route->peer);
    return true;
}

void ppi_rma_abandon(struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_part, part, &peer->memory.rma_in_flight)
        end_if_known(part);
}

static bool has_room_for_signal(const struct ppi_route *route)
{
    return route->signals.sent - route->signals.acked < SIGNAL_WINDOW;
}

static uint64_t tag_for(const struct ppi_part *part, const struct ppi_remote_key *key,
                        bool is_awaited)
{
    bool wants_ack = is_awaited || (part->signal_number + 1) % SIGNALS_PER_ACK == 0;
    return part->access->args.value << ppi_value_shift(part->route->rail->tag_bits) |
           key->signal_id << PPI_SIGNAL_ID_SHIFT | (wants_ack ? PPI_SIGNAL_WANTS_ACK : 0U);
}

static enum ppi_buffer_use use_of(const struct ppi_access *access)
{
    return access->args.opcode == PPI_GET ? PPI_SINK : PPI_SOURCE;
}

static bool can_reach_buffer(struct ppi_access *access, struct ppi_rail *rail)
{
    return !(rail->uses_needing_holds & 1U << use_of(access)) ||
           ppi_buffer_hold(access->peer->lane, ppi_access_buffer(access), rail, use_of(access));
}

static void note_start(struct ppi_part *part)
{
    ppi_part_note_start(part, &part->access->peer->memory.rma_in_flight);
    part->access->rma_in_flight++;
}

/* Posts the part's read or write. Returns false if the link has no room. */
static bool post(struct ppi_part *part, const struct ppi_remote_key *key)
{
    struct ppi_access *access = part->access;
    struct ppi_range range = part->range;
    const struct ppi_access_args *args = ppi_access_resolve(access, &range);
    struct ppi_route *route = part->route;
    struct ppi_rail *rail = route->rail;
    bool is_injected = part->is_last && part->range.size <= rail->inject_size;
    /* Nobody waits for a retained access. It is kept only in case it must be retransmitted. */
    bool is_retained = is_injected && !access->completion && args->size <= PPI_COPIED_PUT;
    const struct ppi_transfer transfer = {
        .local = args->local + range.start,
        .size = part->range.size,
        /* An empty write may point at the region's very end, which a provider would refuse. */
        .address = key->address + (part->range.size ? args->offset + range.start : 0),
        .key = key->key,
        .tag = part->is_last ? tag_for(part, key, !is_retained) : 0,
        .descriptor = is_injected
                          ? NULL
                          : ppi_buffer_descriptor(access->peer->lane, ppi_access_buffer(access),
                                                  rail, use_of(access)),
    };
    ppi_monitor_note_send(route);
    enum ppi_outcome outcome =
        args->opcode == PPI_GET
            ? rail->ops->read_registered(route->link, &transfer, &part->operation)
            : rail->ops->write(route->link, &transfer, is_injected ? NULL : &part->operation);
    if (outcome == PPI_NO_ROOM)
        return false;

    struct ppi_peer *peer = access->peer;
    part->is_posted = outcome == PPI_POSTED;
    peer->lane->operations += part->is_posted;
    note_start(part);
    if (part->is_last) {
        assert(has_room_for_signal(route));
        route->signals.sent++;
        ppi_peer_count_sent(peer);
        ppi_count(peer->lane, PPI_SIGNALS_IN_CQ_DATA, 1);
    }
    access->is_retained = is_retained;
    peer->memory.pending -= is_retained;
    /* Nothing asks for the acknowledgement that frees a retained access, and the window of signals
     * already bounds their number. */
    if (is_retained)
        ppi_access_leave_backlog(access);
    return true;
}

/* On a rail that cannot read, registers the get's buffer and asks the owner to write to it. Returns
 * false if the buffer cannot be registered. */
static bool grant(struct ppi_part *part)
{
    struct ppi_range range = part->range;
    const struct ppi_access_args *args = ppi_access_resolve(part->access, &range);
    struct ppi_route *route = part->route;
    struct ppi_error error;
    part->grant.operation = &part->operation;
    if (ppi_grant_open(&part->grant, route, ppi_access_buffer(part->access), range.start,
                       part->range.size, &error) != PP_OK)
        return false;
    struct ppi_region_control get = ppi_region_control_for(PPI_CONTROL_GET, route, args->region);
    get.offset = args->offset + range.start;
    get.size = part->range.size;
    get.address = part->grant.registration.address;
    get.key = part->grant.registration.key;
    get.number = part->grant.tag;
    part->is_posted = true;
    note_start(part);
    ppi_region_control_send(route->peer, &get);
    ppi_outbox_transmit(route->peer);
    return true;
}

/* Starts a part on the route. `stripe->route` is NULL for a small access, which goes by RMA only if
 * its signal fits in a tag. If the part takes over the stripe, sets `stripe->route` to NULL. */
static enum ppi_attempt start_on(struct ppi_access *access, struct ppi_route *route, uint64_t size,
                                 struct ppi_stripe *stripe)
{
    const struct ppi_remote_key *key = ppi_attachment_key(access->attachment, route);
    if (!key)
        return PPI_PART_ATTACHING;
    /* A tag could overtake the spans that have gone as requests. */
    bool may_tag = key->signal_id != 0 && !access->spans &&
                   ppi_signal_fits(route->rail, &access->args) &&
                   ppi_access_would_end(access, size);
    if (!stripe->route && !may_tag)
        return ppi_request_start(access);
    if (!stripe->route && !has_room_for_signal(route))
        return PPI_PART_BLOCKED;
    if (!can_reach_buffer(access, route->rail)) {
        access->needs_requests = true;
        return PPI_PART_CONTINUE;
    }

    struct ppi_part *part = ppi_part_new(access, size, may_tag && has_room_for_signal(route));
    if (!part)
        return PPI_PART_CONTINUE;
    part->operation.finish = finish_transfer;
    part->route = route;
    part->epoch = route->epoch;
    part->signal_number = route->signals.sent;
    if (access->args.opcode == PPI_GET && !route->rail->caps.rma_get) {
        if (!grant(part)) {
            ppi_part_free(part);
            access->attachment->needs_requests = true;
            return PPI_PART_CONTINUE;
        }
    } else if (!post(part, key)) {
        ppi_part_free(part);
        ppi_peer_stall(access->peer, PPI_NEVER);
        return PPI_PART_BLOCKED;
    }
    part->stripe = *stripe;
    stripe->route = NULL;
    access->peer->memory.stripes += part->stripe.route != NULL;
    return PPI_PART_CONTINUE;
}

enum ppi_attempt ppi_rma_start(struct ppi_access *access)
{
    struct ppi_peer *peer = access->peer;
    struct ppi_range range = ppi_access_next(access);
    const struct ppi_access_args *args = ppi_access_resolve(access, &range);
    const uint64_t remaining = range.size;
    struct ppi_stripe stripe = {0};
    /* A small access stays on the link that carries the frames, which the peer polls most often. */
    if (remaining == 0 || ppi_prefers_requests(access, args)) {
        const struct ppi_link *link = ppi_frame_link(peer);
        if (access->spans || !ppi_signal_fits(ppi_main_rail(peer), args))
            return ppi_request_start(access);
        return link && ppi_route_is_ready(link->route)
                   ? start_on(access, link->route, remaining, &stripe)
                   : PPI_PART_BLOCKED;
    }
    access->striping.size = args->size;
    if (peer->memory.stripes >= MAX_STRIPES ||
        !ppi_stripe_begin(peer, &access->striping, remaining, &stripe))
        return PPI_PART_BLOCKED;
    enum ppi_attempt attempt = start_on(access, stripe.route, stripe.size, &stripe);
    if (stripe.route)
        ppi_stripe_withdraw(&stripe);
    /* The next stripes will need the other links, so attach on all of them in one round trip. */
    PPI_EACH_ROUTE (route, peer)
        if (attempt == PPI_PART_ATTACHING && ppi_route_is_up(route))
            ppi_attachment_key(access->attachment, route);
    return attempt;
}
