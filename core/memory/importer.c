/* Lets peers attach to a region, and sees them out again.
 *
 * A provider checks too little, and drops the link when it does refuse. So a key is good for one
 * link only, and it dies only once its holders have said that they are done, or that link is
 * closed. On this host no link need close: a guest that copies looks first whether it has missed a
 * revocation. */
#include "core/memory/importer.h"

#include <stdlib.h>

#include "base/units.h"
#include "core/link/outbox.h"
#include "core/link/routes/route.h"
#include "core/memory/control.h"
#include "core/memory/revoke.h"
#include "core/memory/signals.h"
#include "core/parcels/rendezvous/grant.h"

/* How long a guest may answer no revocation at all. Closing its links loses nothing, but costs a
 * new connect. */
#define GRACE (200 * PPI_MILLISECOND)

struct admission {
    uint32_t epoch; /* Of the link that has a key, or 0. */
    uint32_t slot;
};

struct guest {
    struct ppi_entry entry;
    struct ppi_list view_node;
    struct ppi_view *view;
    struct ppi_peer *peer;
    struct ppi_route *first_route; /* On which it attached. */
    uint32_t mark;                 /* From the link, when it was barred. */
    struct admission admissions[]; /* By route. */
};

static struct guest *guest_at(struct ppi_list *view_node)
{
    return PPI_OWNER(view_node, struct guest, view_node);
}

static struct guest *get_guest(struct ppi_view *view, struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    struct guest *guest = ppi_table_find(&peer->memory.guests, view->entry.key);
    if (guest)
        return guest;
    guest = calloc(1, sizeof *guest + (size_t)peer->route_count * sizeof(struct admission));
    if (!guest)
        return NULL;
    *guest = (struct guest){
        .entry.key = view->entry.key, .view = view, .peer = peer, .first_route = route};
    if (!ppi_table_add(&peer->memory.guests, &guest->entry)) {
        free(guest);
        return NULL;
    }
    ppi_list_append(&view->guests, &guest->view_node);
    return guest;
}

static void free_guest(void *item, void *context)
{
    (void)context;
    struct guest *guest = item;
    for (int i = 0; i < guest->peer->route_count; i++)
        ppi_slot_give(guest->peer->lane, guest->admissions[i].slot);
    ppi_table_remove(&guest->peer->memory.guests, &guest->entry);
    ppi_list_remove(&guest->view_node);
    free(guest);
}

static void admit_neighbour(const struct ppi_region *region, struct ppi_route *route,
                            struct ppi_region_step *answer)
{
    answer->way = PPI_BY_COPY;
    answer->address = (uintptr_t)region->data;
    if (!ppi_region_is_shared(region) ||
        !route->rail->local_memory->share(route->link, route->peer->lane->job->heap.pages.fd))
        return;
    const struct ppi_span *span = &region->block->span;
    answer->way = PPI_BY_MAPPING;
    answer->size = region->size;
    answer->key = span->offset + (uint64_t)(region->data - span->data);
}

static void admit_by_rma(struct guest *guest, struct ppi_route *route,
                         struct ppi_region_step *answer)
{
    const struct ppi_registration *exposure = ppi_view_expose(guest->view, route->rail);
    if (!exposure)
        return;
    struct admission *admission = &guest->admissions[route - guest->peer->routes];
    if (admission->epoch != route->epoch) {
        ppi_slot_give(guest->peer->lane, admission->slot);
        admission->epoch = route->epoch;
        admission->slot = guest->view->region->on_signal ? ppi_slot_take(guest->view, route) : 0;
    }
    route->tally.has_guests = true;
    answer->way = PPI_BY_RMA;
    answer->number = admission->slot;
    answer->address = exposure->address;
    answer->key = exposure->key;
}

void ppi_guest_take_attach(struct ppi_route *route, const struct ppi_region_step *attach)
{
    struct ppi_region_step answer = ppi_step_about(PPI_CONTROL_ATTACHED, route, attach->region);
    answer.epoch = attach->epoch;
    struct ppi_view *view;
    pp_status status = ppi_view_get(route->peer->lane, attach->region, &view);
    struct guest *guest = status == PP_OK ? get_guest(view, route) : NULL;

    if (!guest || view->region->size == 0)
        answer.way = status == PP_ERR_ACCESS ? PPI_NO_REGION : PPI_BY_REQUESTS;
    else if (!route->link || route->epoch != attach->epoch)
        answer.way = PPI_NO_LINK;
    else if (route->rail->local_memory)
        admit_neighbour(view->region, route, &answer);
    else if (route->rail->tag_bits > 0)
        admit_by_rma(guest, route, &answer);
    ppi_step_send(route->peer, &answer);
}

/* The write needs no watching: the guest stays until it has landed, or its link is closed here. */
bool ppi_guest_take_get(struct ppi_route *route, const struct ppi_region_step *get)
{
    const struct guest *guest = ppi_table_find(&route->peer->memory.guests, get->region);
    if (!guest || guest->admissions[route - route->peer->routes].epoch != get->epoch ||
        get->epoch == 0) {
        ppi_route_report_closed(route, get->epoch);
        return true;
    }
    const struct ppi_region *region = guest->view->region;
    if (!(region->rights & PP_READ) || !ppi_is_within(get->offset, get->size, region->size))
        return false;
    const struct ppi_transfer transfer = {region->data + get->offset, get->size, get->address,
                                          get->key, get->number};
    if (!ppi_write_is_sound(route, &transfer))
        return false;
    ppi_write_queue(route, get->epoch, &transfer, NULL, NULL);
    return true;
}

void ppi_guest_take_detached(struct ppi_peer *peer, const struct ppi_region_step *detached)
{
    struct guest *guest = ppi_table_find(&peer->memory.guests, detached->region);
    if (guest && guest->view->is_closing) {
        free_guest(guest, NULL);
        peer->memory.last_detached_at = ppi_now(peer->lane);
        ppi_revocations_hurry(peer->lane);
    }
}

/* The route of this index, if the guest has a key for its present link. */
static struct ppi_route *admitted_route(const struct guest *guest, int index)
{
    struct ppi_route *route = &guest->peer->routes[index];
    return route->link && route->epoch == guest->admissions[index].epoch ? route : NULL;
}

static void dismiss(struct guest *guest)
{
    struct ppi_route *first = guest->first_route;
    if (first->rail->local_memory && first->link)
        guest->mark = first->rail->local_memory->fence(first->link);
    /* It answers only once it has heard what became of its signals. */
    for (int i = 0; i < guest->peer->route_count; i++)
        if (guest->admissions[i].slot != 0 && admitted_route(guest, i))
            ppi_tally_report(&guest->peer->routes[i]);
    const struct ppi_region_step revoke =
        ppi_step_about(PPI_CONTROL_REVOKE, first, guest->entry.key);
    ppi_step_send(guest->peer, &revoke);
    /* A neighbour is barred from all regions until it hears, and this lane may be idle. Elsewhere
     * the steps wait for the peer to be tended, since each frame is kept until it is acknowledged.
     */
    if (first->rail->local_memory)
        ppi_outbox_transmit(guest->peer);
}

void ppi_guests_dismiss(struct ppi_view *view)
{
    PPI_EACH (struct ppi_list, node, &view->guests)
        dismiss(guest_at(node));
}

static bool has_neighbour_left(const struct guest *guest)
{
    const struct ppi_route *route = guest->first_route;
    const struct ppi_local_memory_ops *ops = route->rail->local_memory;
    const struct ppi_region *region = guest->view->region;
    return (!route->link || ops->has_left(route->link, guest->mark, region->data, region->size)) &&
           !ops->is_copying(route->rail, region->data, region->size);
}

static bool has_left(const struct guest *guest, uint64_t now)
{
    if (guest->first_route->rail->local_memory)
        return has_neighbour_left(guest);
    const bool by_force =
        now >= ppi_max(guest->view->closing_since, guest->peer->memory.last_detached_at) + GRACE;
    for (int i = 0; i < guest->peer->route_count; i++) {
        struct ppi_route *route = admitted_route(guest, i);
        if (route && !by_force)
            return false;
        if (route) {
            ppi_route_condemn(route, route->epoch);
            ppi_routes_tend(guest->peer);
        }
    }
    return true;
}

bool ppi_guests_have_left(struct ppi_view *view, uint64_t now)
{
    PPI_EACH (struct ppi_list, node, &view->guests)
        if (has_left(guest_at(node), now))
            free_guest(guest_at(node), NULL);
    return ppi_list_is_empty(&view->guests);
}

void ppi_guests_free(struct ppi_peer *peer)
{
    ppi_table_empty(&peer->memory.guests, free_guest, NULL);
}
