/* Writes and reads stripes, and sends a signal as the tag of the last write.
 *
 * A signal has arrived once the owner's count for the link covers it. When a link breaks, nothing
 * is repeated before the owner has closed its end too and given its final count. So no signal comes
 * twice, and no old write lands after its access is done. */
#include "core/memory/rma.h"

#include "core/link/routes/monitor.h"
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
    bool is_cut = ppi_routes_are_cut(peer);
    if (part->is_posted ||
        !(part->has_landed || is_cut || part->epoch <= part->route->tally.settled_epoch))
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
        ppi_route_condemn(part->route, part->epoch);
    end_if_known(part);
}

bool ppi_rma_take_tally(struct ppi_route *route, const struct ppi_region_step *tally)
{
    if (route->link && route->epoch == tally->epoch) {
        if (ppi_is_before(route->tally.sent, tally->number))
            return false;
        route->tally.answered = tally->number;
    }
    if (tally->kind == PPI_CONTROL_SETTLED) {
        route->tally.settled_epoch = tally->epoch;
        ppi_route_condemn(route, tally->epoch);
    }
    PPI_EACH (struct ppi_part, part, &route->peer->memory.moving)
        if (part->route == route && part->epoch == tally->epoch) {
            part->has_landed |= part->is_last && ppi_is_before(part->signal_number, tally->number);
            end_if_known(part);
        }
    ppi_peer_attend_outbox(route->peer);
    return true;
}

void ppi_rma_abandon(struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_part, part, &peer->memory.moving)
        end_if_known(part);
}

static bool has_room_for_signal(const struct ppi_route *route)
{
    return route->tally.sent - route->tally.answered < MOST_UNANSWERED;
}

static uint64_t tag_for(const struct ppi_part *part, const struct ppi_ticket *ticket,
                        bool is_awaited)
{
    bool asks = is_awaited || (part->signal_number + 1) % SIGNALS_AN_ANSWER == 0;
    return part->access->intent.value << ppi_value_shift(part->route->rail->tag_bits) |
           ticket->slot << PPI_SLOT_SHIFT | (asks ? PPI_ANSWER_NOW : 0U);
}

static void note_start(struct ppi_part *part)
{
    ppi_part_note_start(part, &part->access->peer->memory.moving);
    part->access->moving++;
}

/* False if the link has no room. */
static bool post(struct ppi_part *part, const struct ppi_ticket *ticket)
{
    struct ppi_access *access = part->access;
    const struct ppi_intent *intent = &access->intent;
    struct ppi_route *route = part->route;
    const struct ppi_rail *rail = route->rail;
    bool is_injected = part->is_last && part->range.size <= rail->inject_size;
    bool lingers = is_injected && !access->completion && intent->size <= PPI_COPIED_PUT;
    const struct ppi_transfer transfer = {
        .local = intent->local + part->range.start,
        .size = part->range.size,
        /* An empty write may stand at the region's very end, which a provider would refuse. */
        .address = ticket->address + (part->range.size ? intent->offset + part->range.start : 0),
        .key = ticket->key,
        .tag = part->is_last ? tag_for(part, ticket, !lingers) : 0,
    };
    ppi_watch(route);
    enum ppi_outcome outcome =
        intent->verb == PPI_GET
            ? rail->ops->read_registered(route->link, &transfer, &part->operation)
            : rail->ops->write(route->link, &transfer, is_injected ? NULL : &part->operation);
    if (outcome == PPI_NO_ROOM)
        return false;

    struct ppi_peer *peer = access->peer;
    part->is_posted = outcome == PPI_POSTED;
    peer->lane->operations += part->is_posted;
    note_start(part);
    if (part->is_last) {
        route->tally.sent++;
        ppi_peer_count_sent(peer);
        ppi_count(peer->lane, PPI_SIGNALS_IN_CQ_DATA, 1);
    }
    access->is_lingering = lingers;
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
    const struct ppi_intent *intent = &part->access->intent;
    struct ppi_route *route = part->route;
    part->grant.end = end_grant;
    if (ppi_grant_open(&part->grant, route, intent->local + part->range.start, part->range.size) !=
        PP_OK)
        return false;
    struct ppi_region_step get = ppi_step_about(PPI_CONTROL_GET, route, intent->region);
    get.offset = intent->offset + part->range.start;
    get.size = part->range.size;
    get.address = part->grant.exposure.address;
    get.key = part->grant.exposure.key;
    get.number = part->grant.tag;
    part->is_posted = true;
    note_start(part);
    ppi_step_send(route->peer, &get);
    ppi_outbox_transmit(route->peer);
    return true;
}

/* If a part takes over the stripe, it is left with no route. */
static enum ppi_attempt start_on(struct ppi_access *access, struct ppi_route *route, uint64_t size,
                                 struct ppi_stripe *stripe)
{
    const struct ppi_ticket *ticket = ppi_attachment_ticket(access->attachment, route);
    if (!ticket)
        return PPI_ATTACHING;
    bool may_tag = ticket->slot != 0 && ppi_signal_fits(route->rail, &access->intent) &&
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
    part->signal_number = route->tally.sent;
    if (access->intent.verb == PPI_GET && !route->rail->ops->read_registered) {
        if (!grant(part)) {
            ppi_part_free(part);
            access->attachment->needs_requests = true;
            return PPI_GO_ON;
        }
    } else if (!post(part, ticket)) {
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
    if (left == 0 || access->intent.size <= PPI_MAX_REQUESTED) {
        const struct ppi_link *link = peer->outbox.link;
        if (!ppi_signal_fits(peer->routes[0].rail, &access->intent))
            return ppi_request_start(access);
        return link && !link->route->must_close ? start_on(access, link->route, left, &stripe)
                                                : PPI_HELD_UP;
    }
    if (peer->memory.stripes >= MOST_STRIPES ||
        !ppi_stripe_begin(peer, &access->striping, left, &stripe))
        return PPI_HELD_UP;
    enum ppi_attempt attempt = start_on(access, stripe.route, stripe.size, &stripe);
    if (stripe.route)
        ppi_stripe_withdraw(&stripe);
    /* The next stripes will need the other links, so one round trip may as well do for all. */
    for (int i = 0; attempt == PPI_ATTACHING && i < peer->route_count; i++)
        if (peer->routes[i].is_up)
            ppi_attachment_ticket(access->attachment, &peer->routes[i]);
    return attempt;
}
