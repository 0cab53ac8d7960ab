/* Moves a rendezvous in stripes, over all the links that are up.
 *
 * A stripe is granted to the sender, who writes it, or is read from here. Where a link can do both
 * they alternate, so that the cores at both ends copy at once. */
#include "core/fetch.h"

#include "core/budget.h"
#include "core/outbox.h"
#include "core/units.h"

enum { MOST_STRIPES = 32 };

struct stripe {
    struct ppi_list node; /* On its arrival's list. */
    struct ppi_list granted_node;
    struct ppi_operation operation;
    struct ppi_arrival *arrival;
    struct ppi_route *route; /* NULL while it is not under way. */
    bool prefers_read;
    uint32_t part, tag;
    uint64_t offset, size;
    struct ppi_exposure exposure;
};

/* Where a part goes, and where it lies at the sender. Empty if it came with the head. */
static struct ppi_transfer part_of(const struct ppi_arrival *arrival, size_t part)
{
    if (part == 0)
        return (struct ppi_transfer){.local = arrival->head,
                                     .size = arrival->announced.head_size,
                                     .address = arrival->announced.head_address};
    const struct ppi_chunk_entry *entry = &ppi_arrival_entries(arrival)[part - 1];
    return (struct ppi_transfer){.local = (void *)arrival->chunks[part - 1].data,
                                 .size = entry->address ? entry->size : 0,
                                 .address = entry->address};
}

static void free_stripe(struct stripe *stripe)
{
    ppi_list_remove(&stripe->node);
    stripe->arrival->stripe_count--;
    ppi_pool_give(&stripe->arrival->peer->lane->pool, stripe, sizeof *stripe);
}

static void end_stripe(struct stripe *stripe, bool has_landed)
{
    struct ppi_peer *peer = stripe->arrival->peer;
    stripe->route = NULL;
    if (has_landed) {
        ppi_count(peer->lane, PPI_RMA_BYTES, stripe->size);
        ppi_budget_note_progress(stripe->arrival);
        free_stripe(stripe);
    }
    ppi_peer_attend(peer);
}

static void finish_read(struct ppi_operation *operation, bool succeeded)
{
    end_stripe(PPI_OWNER(operation, struct stripe, operation), succeeded);
}

static void end_grant(struct stripe *stripe, bool has_landed)
{
    struct ppi_rail *rail = stripe->route->rail;
    rail->ops->conceal(rail, &stripe->exposure);
    ppi_list_remove(&stripe->granted_node);
    end_stripe(stripe, has_landed);
}

/* A tag that is not found belongs to a link that was closed since: that stripe comes again. */
void ppi_fetch_take_landed(pp_port *lane, uint32_t tag)
{
    PPI_EACH (struct ppi_list, node, &lane->granted) {
        struct stripe *stripe = PPI_OWNER(node, struct stripe, granted_node);
        if (stripe->tag == tag) {
            end_grant(stripe, true);
            return;
        }
    }
}

void ppi_fetch_forget_grants(struct ppi_route *route)
{
    PPI_EACH (struct ppi_list, node, &route->peer->lane->granted) {
        struct stripe *stripe = PPI_OWNER(node, struct stripe, granted_node);
        if (stripe->route == route)
            end_grant(stripe, false);
    }
}

static void grant(struct stripe *stripe, struct ppi_route *route, void *to)
{
    struct ppi_peer *peer = route->peer;
    pp_status status =
        route->rail->ops->expose(route->rail, to, stripe->size, PP_WRITE, &stripe->exposure);
    if (status != PP_OK) {
        ppi_peer_lose(peer, status);
        return;
    }
    stripe->route = route;
    stripe->tag = ++peer->lane->last_tag << 1 | PPI_STRIPE_TAG;
    ppi_list_append(&peer->lane->granted, &stripe->granted_node);
    const struct ppi_control control = {
        .kind = PPI_CONTROL_GRANT,
        .route = route->id,
        .epoch = route->epoch,
        .offer = stripe->arrival->announced.offer,
        .part = stripe->part,
        .tag = stripe->tag,
        .offset = stripe->offset,
        .size = stripe->size,
        .address = stripe->exposure.address,
        .key = stripe->exposure.key,
    };
    ppi_outbox_add_control(peer, &control);
}

static void start_stripe(struct stripe *stripe, struct ppi_route *route)
{
    struct ppi_transfer transfer = part_of(stripe->arrival, stripe->part);
    transfer.local = (uint8_t *)transfer.local + stripe->offset;
    transfer.address += stripe->offset;
    transfer.size = stripe->size;

    const struct ppi_rail_ops *ops = route->rail->ops;
    if (!route->link->can_read || (!stripe->prefers_read && ops->write)) {
        grant(stripe, route, transfer.local);
    } else if (ops->read(route->link, &transfer, &stripe->operation) == PPI_NO_ROOM) {
        ppi_peer_stall(route->peer, PPI_NEVER);
    } else {
        stripe->route = route;
        route->peer->lane->operations++;
    }
}

static struct ppi_route *next_route(struct ppi_peer *peer)
{
    for (int i = 0; i < peer->route_count && peer->failure == PP_OK; i++) {
        struct ppi_route *route = &peer->routes[peer->turn++ % (unsigned)peer->route_count];
        if (route->is_up && !route->must_close)
            return route;
    }
    return NULL;
}

/* An equal share for each link and direction, within the rail's bounds. */
static uint64_t stripe_size_for(const struct ppi_peer *peer, uint64_t part_size)
{
    const struct ppi_rail *rail = peer->routes[0].rail;
    uint64_t ways = (uint64_t)peer->route_count * (rail->ops->read && rail->ops->write ? 2 : 1);
    ways = ppi_max(1, ppi_min(ways, part_size / rail->min_stripe));
    return ppi_round_up(1 + ppi_min((part_size - 1) / ways, rail->max_stripe - 1), PPI_CACHE_LINE);
}

static bool cut_stripe(struct ppi_arrival *arrival, uint64_t part_size)
{
    struct stripe *stripe = ppi_pool_take(&arrival->peer->lane->pool, sizeof *stripe);
    if (!stripe)
        return false;
    uint64_t usual = stripe_size_for(arrival->peer, part_size);
    *stripe = (struct stripe){
        .operation = {finish_read},
        .arrival = arrival,
        /* The first is read, so that a part of one stripe needs nothing more from the sender. */
        .prefers_read = arrival->stripes_cut++ % 2 == 0,
        .part = (uint32_t)arrival->next_part,
        .offset = arrival->next_offset,
        .size = ppi_min(usual, part_size - arrival->next_offset),
    };
    arrival->next_offset += stripe->size;
    arrival->stripe_count++;
    ppi_list_append(&arrival->stripes, &stripe->node);
    return true;
}

void ppi_fetch_begin(struct ppi_arrival *arrival, size_t first_part, size_t end_part)
{
    arrival->next_part = first_part;
    arrival->end_part = end_part;
    arrival->next_offset = 0;
    arrival->stripes_cut = 0;
}

bool ppi_fetch_continue(struct ppi_arrival *arrival)
{
    while (arrival->next_part < arrival->end_part && arrival->stripe_count < MOST_STRIPES) {
        uint64_t part_size = part_of(arrival, arrival->next_part).size;
        if (arrival->next_offset == part_size) {
            ppi_fetch_begin(arrival, arrival->next_part + 1, arrival->end_part);
        } else if (!cut_stripe(arrival, part_size)) {
            ppi_peer_lose_for_memory(arrival->peer);
            return false;
        }
    }
    PPI_EACH (struct stripe, stripe, &arrival->stripes) {
        struct ppi_route *route = stripe->route ? NULL : next_route(arrival->peer);
        if (route)
            start_stripe(stripe, route);
    }
    return arrival->stripe_count == 0;
}

bool ppi_fetch_abandon(struct ppi_arrival *arrival)
{
    PPI_EACH (struct stripe, stripe, &arrival->stripes)
        if (!stripe->route)
            free_stripe(stripe);
    return arrival->stripe_count == 0;
}
