/* Gives remote keys to the peers that attach to a region, and takes the keys back when the region
 * is revoked. This is the owner's side, and attachment.c is the importer's.
 *
 * A provider cannot be relied on to refuse an RMA operation with a stale key, and breaks the link
 * when it does refuse one. A key is therefore valid for one link only, and the memory is
 * deregistered only once every importer has sent DETACHED or its link is closed. Within a host no
 * link needs to close: the owner fences the importer off by raising a counter in shared memory,
 * which the importer checks before each copy. */
#include "core/memory/importer.h"

#include <stdlib.h>

#include "base/units.h"
#include "core/link/outbox.h"
#include "core/link/routes/route.h"
#include "core/memory/control.h"
#include "core/memory/revoke.h"
#include "core/memory/signals.h"
#include "core/parcels/grant.h"

/* How long an importer may go without answering any revocation, before its links are closed.
 * Closing them loses no data, but costs a reconnection. */
#define DETACH_TIMEOUT (200 * PPI_MILLISECOND)

/* What an importer was given for one route. */
struct route_key {
    uint32_t epoch; /* The epoch of the link that has a key, or 0. */
    uint32_t signal_id;
};

struct importer {
    struct ppi_entry entry;
    struct ppi_list view_node;
    struct ppi_view *view;
    struct ppi_peer *peer;
    struct ppi_route *first_route; /* The route on which the peer first attached. */
    uint32_t fence_mark;           /* What the link's `fence` returned. */
    struct route_key keys[];       /* Indexed by route id. */
};

static struct importer *get_importer(struct ppi_view *view, struct ppi_route *route)
{
    struct ppi_peer *peer = route->peer;
    struct importer *importer = ppi_table_find(&peer->memory.importers, view->entry.key);
    if (importer)
        return importer;
    const size_t size = sizeof *importer + (size_t)ppi_route_count(peer) * sizeof *importer->keys;
    importer = ppi_table_add_new(&peer->memory.importers, view->entry.key, size);
    if (!importer)
        return NULL;
    *importer =
        (struct importer){importer->entry, .view = view, .peer = peer, .first_route = route};
    ppi_list_append(&view->importers, &importer->view_node);
    return importer;
}

static void free_importer(struct importer *importer)
{
    for (int i = 0; i < ppi_route_count(importer->peer); i++)
        ppi_signal_id_free(importer->peer->lane, importer->keys[i].signal_id);
    ppi_table_remove(&importer->peer->memory.importers, &importer->entry);
    ppi_list_remove(&importer->view_node);
    free(importer);
}

static void export_locally(const struct ppi_region *region, struct ppi_route *route,
                           struct ppi_region_control *answer)
{
    answer->method = PPI_BY_COPY;
    answer->address = (uintptr_t)region->data;
    if (!ppi_region_is_shared(region) ||
        !route->rail->local_memory->share(route->link, route->peer->lane->job->heap.pages.fd))
        return;
    const struct ppi_span *span = &region->block->span;
    answer->method = PPI_BY_MAPPING;
    answer->size = region->size;
    answer->key = span->offset + (uint64_t)(region->data - span->data);
}

static void export_by_rma(struct importer *importer, struct ppi_route *route,
                          struct ppi_region_control *answer)
{
    const struct ppi_registration *registration = ppi_view_register(importer->view, route->rail);
    if (!registration)
        return;
    struct route_key *route_key = &importer->keys[route->id];
    if (route_key->epoch != route->epoch) {
        ppi_signal_id_free(importer->peer->lane, route_key->signal_id);
        route_key->epoch = route->epoch;
        const bool has_tags =
            importer->view->region->on_signal && !route->rail->caps.signals_in_frames;
        route_key->signal_id = has_tags ? ppi_signal_id_allocate(importer->view, route) : 0;
    }
    route->signals.has_importers = true;
    answer->method = PPI_BY_RMA;
    answer->number = route_key->signal_id;
    answer->address = registration->address;
    answer->key = registration->key;
    answer->offset = route->rail->flush_target.address;
    answer->size = route->rail->flush_target.key;
}

void ppi_importer_take_attach(struct ppi_route *route, const struct ppi_region_control *attach)
{
    struct ppi_region_control answer =
        ppi_region_control_for(PPI_CONTROL_ATTACHED, route, attach->region);
    answer.epoch = attach->epoch;
    struct ppi_view *view;
    pp_status status = ppi_view_get(route->peer->lane, attach->region, &view);
    struct importer *importer = status == PP_OK ? get_importer(view, route) : NULL;

    if (!importer || view->region->size == 0)
        answer.method = status == PP_ERR_ACCESS ? PPI_NO_REGION : PPI_BY_REQUESTS;
    else if (!ppi_route_has_link(route, attach->epoch))
        answer.method = PPI_NO_LINK;
    else if (route->rail->local_memory)
        export_locally(view->region, route, &answer);
    else if (route->rail->caps.rma_put)
        export_by_rma(importer, route, &answer);
    ppi_region_control_send(route->peer, &answer);
}

/* The write that answers a GET needs no completion: the importer stays attached until the write has
 * landed, or until the link is closed at this end. */
bool ppi_importer_take_get(struct ppi_route *route, const struct ppi_region_control *get)
{
    const struct importer *importer = ppi_table_find(&route->peer->memory.importers, get->region);
    if (!importer || importer->keys[route->id].epoch != get->epoch || get->epoch == 0) {
        ppi_route_report_closed(route, get->epoch);
        return true;
    }
    const struct ppi_region *region = importer->view->region;
    if (!(region->rights & PP_READ) || !ppi_is_within(get->offset, get->size, region->size))
        return false;
    const struct ppi_transfer transfer = {region->data + get->offset, get->size, get->address,
                                          get->key, .tag = get->number};
    if (!ppi_write_is_valid(route, &transfer))
        return false;
    ppi_write_queue(route, get->epoch, &transfer, NULL, NULL, NULL);
    return true;
}

void ppi_importer_take_detached(struct ppi_peer *peer, const struct ppi_region_control *detached)
{
    struct importer *importer = ppi_table_find(&peer->memory.importers, detached->region);
    if (importer && importer->view->is_closing) {
        free_importer(importer);
        peer->memory.last_detached_at = ppi_now(peer->lane);
        ppi_revocations_schedule(peer->lane);
    }
}

/* Returns the route with this index if the importer has a key for its current link, and otherwise
 * NULL. */
static struct ppi_route *keyed_route(const struct importer *importer, int index)
{
    struct ppi_route *route = ppi_route_find(importer->peer, (unsigned)index);
    return ppi_route_has_link(route, importer->keys[index].epoch) ? route : NULL;
}

static void send_revoke(struct importer *importer)
{
    struct ppi_route *first = importer->first_route;
    if (first->rail->local_memory && first->link)
        importer->fence_mark = first->rail->local_memory->fence(first->link);
    /* The importer detaches only once its signals are acknowledged. */
    for (int i = 0; i < ppi_route_count(importer->peer); i++)
        if (importer->keys[i].signal_id != 0 && keyed_route(importer, i))
            ppi_signals_acknowledge(ppi_route_find(importer->peer, (unsigned)i));
    ppi_region_notify(PPI_CONTROL_REVOKE, first, importer->entry.key);
    /* A fence keeps a local importer out of all regions until the REVOKE arrives, and this lane may
     * be idle, so transmit now. Other importers' messages wait to share a frame, because each frame
     * is kept until it is acknowledged. */
    if (first->rail->local_memory)
        ppi_outbox_transmit(importer->peer);
}

void ppi_importers_revoke(struct ppi_view *view)
{
    PPI_EACH_BY (struct importer, importer, &view->importers, view_node)
        send_revoke(importer);
}

static bool has_local_importer_left(const struct importer *importer)
{
    const struct ppi_route *route = importer->first_route;
    const struct ppi_local_memory_ops *ops = route->rail->local_memory;
    const struct ppi_region *region = importer->view->region;
    return (!route->link ||
            ops->has_left(route->link, importer->fence_mark, region->data, region->size)) &&
           !ops->is_copying(route->rail, region->data, region->size);
}

static bool has_left(const struct importer *importer, uint64_t now)
{
    if (importer->first_route->rail->local_memory)
        return has_local_importer_left(importer);
    const bool is_overdue =
        now >= ppi_max(importer->view->closing_since, importer->peer->memory.last_detached_at) +
                   DETACH_TIMEOUT;
    for (int i = 0; i < ppi_route_count(importer->peer); i++) {
        struct ppi_route *route = keyed_route(importer, i);
        if (route && !is_overdue)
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
    assert(view->is_closing);
    PPI_EACH_BY (struct importer, importer, &view->importers, view_node)
        if (has_left(importer, now))
            free_importer(importer);
    return ppi_list_is_empty(&view->importers);
}

void ppi_importers_free(struct ppi_peer *peer)
{
    for (void *importer; (importer = ppi_table_drain(&peer->memory.importers));)
        free_importer(importer);
}
