/* Attaches to a peer's region on first use, and detaches when the owner revokes the region.
 *
 * The origin sends ATTACH for each link that it wants to use, and the owner's ATTACHED brings a
 * remote key. The owner's REVOKE is answered with DETACHED, once no access holds the attachment.
 * importer.c is the owner's side. */
#include "core/memory/attachment.h"

#include <stdlib.h>

#include "base/error.h"
#include "core/link/outbox.h"
#include "core/link/routes/route.h"
#include "core/memory/access.h"
#include "core/memory/control.h"

pp_status ppi_attachment_hold(struct ppi_peer *peer, uint64_t region, struct ppi_attachment **held)
{
    struct ppi_attachment *attachment = ppi_table_find(&peer->memory.attachments, region);
    const size_t size =
        sizeof *attachment + (size_t)ppi_route_count(peer) * sizeof *attachment->keys;
    if (!attachment && !(attachment = ppi_table_add_new(&peer->memory.attachments, region, size)))
        return ppi_out_of_memory("an access");
    attachment->peer = peer;
    if (attachment->is_revoked)
        return ppi_describe_failure(peer, PP_ERR_ACCESS, ppi_thread_error());
    attachment->references++;
    *held = attachment;
    return PP_OK;
}

static void free_attachment(struct ppi_attachment *attachment)
{
    struct ppi_peer *peer = attachment->peer;
    assert(attachment->references == 0);
    if (attachment->mapping)
        ppi_main_rail(peer)->local_memory->unmap(attachment->mapping_handle);
    ppi_table_remove(&peer->memory.attachments, &attachment->entry);
    free(attachment);
}

static void detach_if_due(struct ppi_attachment *attachment)
{
    if (!attachment->is_revoked || attachment->references > 0)
        return;
    if (attachment->owes_detached)
        ppi_region_notify(PPI_CONTROL_DETACHED, attachment->owes_detached, attachment->entry.key);
    free_attachment(attachment);
}

void ppi_attachment_drop(struct ppi_attachment *attachment)
{
    assert(attachment->references > 0);
    attachment->references--;
    detach_if_due(attachment);
}

const struct ppi_remote_key *ppi_attachment_key(struct ppi_attachment *attachment,
                                                struct ppi_route *route)
{
    assert(route->link);
    struct ppi_remote_key *key = &attachment->keys[route->id];
    if (PPI_LIKELY(key->epoch == route->epoch))
        return key;
    if (key->asked_epoch != route->epoch) {
        key->asked_epoch = route->epoch;
        ppi_region_notify(PPI_CONTROL_ATTACH, route, attachment->entry.key);
        ppi_outbox_transmit(route->peer);
    }
    return NULL;
}

static void store_key(struct ppi_attachment *attachment, struct ppi_route *route,
                      const struct ppi_region_control *answer)
{
    struct ppi_remote_key *key = &attachment->keys[route->id];
    *key = (struct ppi_remote_key){answer->epoch, key->asked_epoch, answer->number, answer->address,
                                   answer->key,   answer->offset,   answer->size};
    if (answer->method != PPI_BY_MAPPING || attachment->mapping)
        return;
    attachment->mapping_size = answer->size;
    attachment->address = answer->address;
    attachment->mapping = route->rail->local_memory->map(route->link, answer->key, answer->size,
                                                         &attachment->mapping_handle);
}

bool ppi_attachment_take_answer(struct ppi_route *route, const struct ppi_region_control *answer)
{
    bool is_local = answer->method == PPI_BY_COPY || answer->method == PPI_BY_MAPPING;
    if (answer->method > PPI_NO_LINK ||
        (is_local && !(route->rail->local_memory && ppi_route_is_up(route))) ||
        answer->number >= ppi_signal_id_limit(route->rail->tag_bits))
        return false;
    struct ppi_attachment *attachment =
        ppi_table_find(&route->peer->memory.attachments, answer->region);
    if (!attachment)
        return true;
    ppi_accesses_end_attaching(route->peer);
    ppi_peer_schedule_outbox(route->peer);
    if (answer->method == PPI_NO_LINK) {
        ppi_route_request_close(route, answer->epoch);
    } else if (answer->method == PPI_BY_REQUESTS) {
        attachment->needs_requests = true;
    } else if (answer->method == PPI_NO_REGION) {
        attachment->is_revoked = true;
        detach_if_due(attachment);
    } else {
        store_key(attachment, route, answer);
    }
    return true;
}

void ppi_attachment_take_revoke(struct ppi_route *route, const struct ppi_region_control *revoke)
{
    struct ppi_peer *peer = route->peer;
    peer->memory.revocations_received++;
    ppi_accesses_end_attaching(peer);
    ppi_peer_schedule_outbox(peer);
    struct ppi_attachment *attachment = ppi_table_find(&peer->memory.attachments, revoke->region);
    if (!attachment) {
        ppi_region_notify(PPI_CONTROL_DETACHED, route, revoke->region);
        return;
    }
    attachment->is_revoked = true;
    attachment->owes_detached = route;
    detach_if_due(attachment);
}

void ppi_attachments_free(struct ppi_peer *peer)
{
    for (void *attachment; (attachment = ppi_table_drain(&peer->memory.attachments));)
        free_attachment(attachment);
}
