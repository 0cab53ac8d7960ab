/* Writes and reads stripes, and sends a signal as the tag of the last write.
 *
 * A signal has arrived once the owner's count for the link covers it. When a link breaks, nothing
 * is repeated before the owner has closed its end too and given its final count. So no signal comes
 * twice, and no old write lands after its access is done. */
#include "core/memory/rma.h"

#include "core/link/routes/route.h"
#include "core/memory/attachment.h"
#include "core/memory/control.h"
#include "core/memory/request.h"

/* Signals take no credits, so this bounds them. Every so many ask for the owner's count. */
enum { MOST_UNANSWERED = 128, SIGNALS_AN_ANSWER = MOST_UNANSWERED * 3 / 4 };
enum { MOST_STRIPES = 64 };

static void end_if_known(struct ppi_part *part)
{
    struct ppi_peer *peer = part->access->peer;
    bool is_cut = ppi_peer_is_disconnected(peer);
    if (part->is_posted ||
        !(part->has_landed || is_cut || part->epoch <= part->route->signals.settled_epoch))
        return;
    part->access->moving--;
    if (part->stripe.route) {
        ppi_stripe_end(&part->stripe, part->has_landed);
        peer->memory.stripes--;
    }
    if (part->has_landed)
        ppi_count(peer->lane, PPI_RMA_BYTES, part->range.size);
    else if (part->is_last)
        ppi_peer_count_handled(peer); /* So that quiescence does not wait for it. */
    ppi_part_end(part, part->has_landed ? PP_OK : is_cut ? peer->failure : PP_AGAIN);
}

static void finish_transfer(struct ppi_operation *operation, bool succeeded)
{
    struct ppi_part *part = PPI_OWNER(operation, struct ppi_part, operation);
    part->is_posted = false;
    part->has_landed |= succeeded && !part->is_last;
    if (!succeeded)
        ppi_route_request_close(part->route, part->epoch);
    end_if_known(part);
}

bool ppi_rma_take_signal_count(struct ppi_route *route, const struct ppi_region_control *signals)
{
    if (ppi_route_has_link(route, signals->epoch)) {
        if (ppi_is_before(route->signals.sent, signals->number))
            return false;
        route->signals.answered = signals->number;
    }
    if (signals->kind == PPI_CONTROL_SETTLED) {
        route->signals.settled_epoch = signals->epoch;
        ppi_route_request_close(route, signals->epoch);
    }
    PPI_EACH (struct ppi_part, part, &route->peer->memory.moving)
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
    PPI_EACH (struct ppi_part, part, &peer->memory.moving)
        end_if_known(part);
}

static bool has_room_for_signal(const struct ppi_route *route)
{
    return route->signals.sent - route->signals.answered < MOST_UNANSWERED;
}

static uint64_t tag_for(const struct ppi_part *part, const struct ppi_remote_key *key,
                        bool is_awaited)
{
    bool asks = is_awaited || (part->signal_number + 1) % SIGNALS_AN_ANSWER == 0;
    return part->access->args.value << ppi_value_shift(part->route->rail->tag_bits) |
           key->slot << PPI_SIGNAL_ID_SHIFT | (asks ? PPI_ANSWER_NOW : 0U);
}

static void note_start(struct ppi_part *part)
{
    ppi_part_note_start(part, &part->access->peer->memory.moving);
    part->access->moving++;
}

/* False if the link has no room. */
static bool post(struct ppi_part *part, const struct ppi_remote_key *key)
{
    struct ppi_access *access = part->access;
    const struct ppi_access_args *args = &access->args;
    struct ppi_route *route = part->route;
    const struct ppi_rail *rail = route->rail;
    bool is_injected = part->is_last && part->range.size <= rail->inject_size;
    bool lingers = is_injected && !access->completion && args->size <= PPI_COPIED_PUT;
    const struct ppi_transfer transfer = {
        .local = args->local + part->range.start,
        .size = part->range.size,
        /* An empty write may stand at the region's very end, which a provider would refuse. */
        .address = key->address + (part->range.size ? args->offset + part->range.start : 0),
        .key = key->key,
        .tag = part->is_last ? tag_for(part, key, !lingers) : 0,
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
        route->signals.sent++;
        ppi_peer_count_sent(peer);
        ppi_count(peer->lane, PPI_SIGNALS_IN_CQ_DATA, 1);
    }
    access->is_retained = lingers;
    peer->memory.pending -= lingers;
    /* Nothing asks for the answer that ends it, and MOST_UNANSWERED bounds such accesses. */
    if (lingers)
        ppi_access_leave_backlog(access);
    return true;
}

static void end_grant(struct ppi_grant *grant, bool has_landed)
{
    finish_transfer(&PPI_OWNER(grant, struct ppi_part, grant)->operation, has_landed);
}

/* Has the owner write what a get wants. False if the memory for that cannot be exposed. */
static bool grant(struct ppi_part *part)
{
    const struct ppi_access_args *args = &part->access->args;
    struct ppi_route *route = part->route;
    struct ppi_error error;
    part->grant.end = end_grant;
    if (ppi_grant_open(&part->grant, route, args->local + part->range.start, part->range.size,
                       &error) != PP_OK)
        return false;
    struct ppi_region_control get = ppi_region_control_for(PPI_CONTROL_GET, route, args->region);
    get.offset = args->offset + part->range.start;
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

/* If a part takes over the stripe, it is left with no route. */
static enum ppi_attempt start_on(struct ppi_access *access, struct ppi_route *route, uint64_t size,
                                 struct ppi_stripe *stripe)
{
    const struct ppi_remote_key *key = ppi_attachment_key(access->attachment, route);
    if (!key)
        return PPI_ATTACHING;
    bool may_tag = key->slot != 0 && ppi_signal_fits(route->rail, &access->args) &&
                   ppi_access_would_end(access, size);
    if (!stripe->route && !may_tag)
        return ppi_request_start(access);
    if (!stripe->route && !has_room_for_signal(route))
        return PPI_HELD_UP;

    struct ppi_part *part = ppi_part_new(access, size, may_tag && has_room_for_signal(route));
    if (!part)
        return PPI_GO_ON;
    part->operation.finish = finish_transfer;
    part->route = route;
    part->epoch = route->epoch;
    part->signal_number = route->signals.sent;
    if (access->args.opcode == PPI_GET && !route->rail->ops->read_registered) {
        if (!grant(part)) {
            ppi_part_free(part);
            access->attachment->needs_requests = true;
            return PPI_GO_ON;
        }
    } else if (!post(part, key)) {
        ppi_part_free(part);
        ppi_peer_stall(access->peer, PPI_NEVER);
        return PPI_HELD_UP;
    }
    part->stripe = *stripe;
    stripe->route = NULL;
    access->peer->memory.stripes += part->stripe.route != NULL;
    return PPI_GO_ON;
}

enum ppi_attempt ppi_rma_start(struct ppi_access *access)
{
    struct ppi_peer *peer = access->peer;
    const uint64_t left = ppi_access_next(access).size;
    struct ppi_stripe stripe = {0};
    /* What is small keeps to the link of the frames, which the peer polls most often. */
    if (left == 0 || access->args.size <= PPI_MAX_REQUESTED) {
        const struct ppi_link *link = ppi_frame_link(peer);
        if (!ppi_signal_fits(ppi_main_rail(peer), &access->args))
            return ppi_request_start(access);
        return link && ppi_route_is_ready(link->route)
                   ? start_on(access, link->route, left, &stripe)
                   : PPI_HELD_UP;
    }
    if (peer->memory.stripes >= MOST_STRIPES ||
        !ppi_stripe_begin(peer, &access->striping, left, &stripe))
        return PPI_HELD_UP;
    enum ppi_attempt attempt = start_on(access, stripe.route, stripe.size, &stripe);
    if (stripe.route)
        ppi_stripe_withdraw(&stripe);
    /* The next stripes will need the other links, so one round trip may as well do for all. */
    PPI_EACH_ROUTE (route, peer)
        if (attempt == PPI_ATTACHING && ppi_route_is_up(route))
            ppi_attachment_key(access->attachment, route);
    return attempt;
}
