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
#include "core/parcels/grant.h"

/* How long a guest may answer no revocation at all. Closing its links loses nothing, but costs a
 * new connect. */
#define GRACE (200 * PPI_MILLISECOND)

struct admission {
    uint32_t epoch; /* Of the link that has a key, or 0. */
    uint32_t slot;
};

struct importer {
    struct ppi_entry entry;
    struct ppi_list view_node;
    struct ppi_view *view;
    struct ppi_peer *peer;
    struct ppi_route *first_route; /* On which it attached. */
    uint32_t mark;                 /* From the link, when it was barred. */
    struct admission admissions[]; /* By route. */
};

static struct importer *guest_at(struct ppi_list *view_node)
{
    return PPI_OWNER(view_node, struct importer, view_node);
}

static struct importer *get_guest(struct ppi_view *view, struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    struct importer *importer = ppi_table_find(&peer->memory.importers, view->entry.key);
    if (importer)
        return importer;
    importer =
        calloc(1, sizeof *importer + (size_t)ppi_route_count(peer) * sizeof(struct admission));
    if (!importer)
        return NULL;
    *importer = (struct importer){
        .entry.key = view->entry.key, .view = view, .peer = peer, .first_route = route};
    if (!ppi_table_add(&peer->memory.importers, &importer->entry)) {
        free(importer);
        return NULL;
    }
    ppi_list_append(&view->importers, &importer->view_node);
    return importer;
}

static void free_guest(void *item, void *context)
{
    (void)context;
    struct importer *importer = item;
    for (int i = 0; i < ppi_route_count(importer->peer); i++)
        ppi_signal_id_give(importer->peer->lane, importer->admissions[i].slot);
    ppi_table_remove(&importer->peer->memory.importers, &importer->entry);
    ppi_list_remove(&importer->view_node);
    free(importer);
}

static void admit_neighbour(const struct ppi_region *region, struct ppi_route *route,
                            struct ppi_region_control *answer)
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

static void admit_by_rma(struct importer *importer, struct ppi_route *route,
                         struct ppi_region_control *answer)
{
    const struct ppi_registration *registration = ppi_view_register(importer->view, route->rail);
    if (!registration)
        return;
    struct admission *admission = &importer->admissions[route->id];
    if (admission->epoch != route->epoch) {
        ppi_signal_id_give(importer->peer->lane, admission->slot);
        admission->epoch = route->epoch;
        admission->slot =
            importer->view->region->on_signal ? ppi_signal_id_take(importer->view, route) : 0;
    }
    route->signals.has_importers = true;
    answer->way = PPI_BY_RMA;
    answer->number = admission->slot;
    answer->address = registration->address;
    answer->key = registration->key;
}

void ppi_importer_take_attach(struct ppi_route *route, const struct ppi_region_control *attach)
{
    struct ppi_region_control answer =
        ppi_region_control_for(PPI_CONTROL_ATTACHED, route, attach->region);
    answer.epoch = attach->epoch;
    struct ppi_view *view;
    pp_status status = ppi_view_get(route->peer->lane, attach->region, &view);
    struct importer *importer = status == PP_OK ? get_guest(view, route) : NULL;

    if (!importer || view->region->size == 0)
        answer.way = status == PP_ERR_ACCESS ? PPI_NO_REGION : PPI_BY_REQUESTS;
    else if (!ppi_route_has_link(route, attach->epoch))
        answer.way = PPI_NO_LINK;
    else if (route->rail->local_memory)
        admit_neighbour(view->region, route, &answer);
    else if (route->rail->tag_bits > 0)
        admit_by_rma(importer, route, &answer);
    ppi_region_control_send(route->peer, &answer);
}

/* The write needs no watching: the guest stays until it has landed, or its link is closed here. */
bool ppi_importer_take_get(struct ppi_route *route, const struct ppi_region_control *get)
{
    const struct importer *importer = ppi_table_find(&route->peer->memory.importers, get->region);
    if (!importer || importer->admissions[route->id].epoch != get->epoch || get->epoch == 0) {
        ppi_route_report_closed(route, get->epoch);
        return true;
    }
    const struct ppi_region *region = importer->view->region;
    if (!(region->rights & PP_READ) || !ppi_is_within(get->offset, get->size, region->size))
        return false;
    const struct ppi_transfer transfer = {region->data + get->offset, get->size, get->address,
                                          get->key, get->number};
    if (!ppi_write_is_valid(route, &transfer))
        return false;
    ppi_write_queue(route, get->epoch, &transfer, NULL, NULL);
    return true;
}

void ppi_importer_take_detached(struct ppi_peer *peer, const struct ppi_region_control *detached)
{
    struct importer *importer = ppi_table_find(&peer->memory.importers, detached->region);
    if (importer && importer->view->is_closing) {
        free_guest(importer, NULL);
        peer->memory.last_detached_at = ppi_now(peer->lane);
        ppi_revocations_schedule(peer->lane);
    }
}

/* The route of this index, if the guest has a key for its present link. */
static struct ppi_route *admitted_route(const struct importer *importer, int index)
{
    struct ppi_route *route = ppi_route_find(importer->peer, (unsigned)index);
    return ppi_route_has_link(route, importer->admissions[index].epoch) ? route : NULL;
}

static void dismiss(struct importer *importer)
{
    struct ppi_route *first = importer->first_route;
    if (first->rail->local_memory && first->link)
        importer->mark = first->rail->local_memory->fence(first->link);
    /* It answers only once it has heard what became of its signals. */
    for (int i = 0; i < ppi_route_count(importer->peer); i++)
        if (importer->admissions[i].slot != 0 && admitted_route(importer, i))
            ppi_signal_count_report(ppi_route_find(importer->peer, (unsigned)i));
    const struct ppi_region_control revoke =
        ppi_region_control_for(PPI_CONTROL_REVOKE, first, importer->entry.key);
    ppi_region_control_send(importer->peer, &revoke);
    /* A neighbour is barred from all regions until it hears, and this lane may be idle. Elsewhere
     * the steps wait for the peer to be tended, since each frame is kept until it is acknowledged.
     */
    if (first->rail->local_memory)
        ppi_outbox_transmit(importer->peer);
}

void ppi_importers_revoke(struct ppi_view *view)
{
    PPI_EACH (struct ppi_list, node, &view->importers)
        dismiss(guest_at(node));
}

static bool has_neighbour_left(const struct importer *importer)
{
    const struct ppi_route *route = importer->first_route;
    const struct ppi_local_memory_ops *ops = route->rail->local_memory;
    const struct ppi_region *region = importer->view->region;
    return (!route->link ||
            ops->has_left(route->link, importer->mark, region->data, region->size)) &&
           !ops->is_copying(route->rail, region->data, region->size);
}

static bool has_left(const struct importer *importer, uint64_t now)
{
    if (importer->first_route->rail->local_memory)
        return has_neighbour_left(importer);
    const bool by_force =
        now >=
        ppi_max(importer->view->closing_since, importer->peer->memory.last_detached_at) + GRACE;
    for (int i = 0; i < ppi_route_count(importer->peer); i++) {
        struct ppi_route *route = admitted_route(importer, i);
        if (route && !by_force)
            return false;
        if (route) {
            ppi_route_request_close(route, route->epoch);
            ppi_routes_progress(importer->peer);
        }
    }
    return true;
}

bool ppi_importers_have_left(struct ppi_view *view, uint64_t now)
{
    PPI_EACH (struct ppi_list, node, &view->importers)
        if (has_left(guest_at(node), now))
            free_guest(guest_at(node), NULL);
    return ppi_list_is_empty(&view->importers);
}

void ppi_importers_free(struct ppi_peer *peer)
{
    ppi_table_empty(&peer->memory.importers, free_guest, NULL);
}
