/* Writes the stripes that the receiver grants, and releases the memory when the receiver sends
 * FINISH. The receiver drives the rendezvous, because only the receiver knows what has landed. */
#include "core/parcels/send/offer.h"

#include "base/long_copy.h"
#include "core/link/client_watch.h"
#include "core/link/control_bytes.h"
#include "core/link/routes/route.h"
#include "core/link/throttle.h"
#include "core/parcels/async_error.h"
#include "core/parcels/grant.h"
#include "core/state/threads/lock.h"

struct ppi_offer {
    struct ppi_list node;
    struct ppi_peer *peer;
    struct ppi_completion *completion;
    void *packed_copy;
    uint64_t offered_bytes, pulled_bytes;
    uint64_t backlog; /* What the offer adds to the lane's backlog. */
    uint32_t id;
    unsigned writes; /* The writes that are granted, and not yet complete. */
    bool is_finished;
    bool is_withdrawn; /* The grants for its chunks are refused. */
    bool is_of_call;   /* A failure is then reported through `on_reply`. */
    bool is_reply;
    pp_status status;
    size_t part_count;
    struct ppi_buffer parts[]; /* The packed payload, then the chunks. Empty if not offered. */
};

static size_t size_with_parts(size_t part_count)
{
    return sizeof(struct ppi_offer) + part_count * sizeof(struct ppi_buffer);
}

/* Any other parcel may be sent in the middle of a progress round, which must keep the lock. */
static bool is_from_public_call(const struct ppi_outgoing *parcel)
{
    return (parcel->action >= PPI_OWN_ACTIONS || parcel->action == PPI_REPLY) &&
           !parcel->is_accepted;
}

/* Releases the lane's lock during a long copy. Returns false if the peer was lost meanwhile. */
static bool copy_packed(struct ppi_peer *peer, struct ppi_packer *packer, void *to)
{
    if (packer->left <= PPI_COPY_SLICE || !is_from_public_call(packer->parcel)) {
        ppi_packer_read(packer, to, packer->left);
        return true;
    }
    ppi_peer_hold(peer);
    ppi_unlock(peer->lane);
    ppi_packer_read(packer, to, packer->left);
    ppi_lock(peer->lane);
    ppi_peer_drop(peer);
    return !ppi_peer_is_lost(peer);
}

static bool offer_packed(struct ppi_offer *offer, struct ppi_packer *packer)
{
    uint64_t size = packer->left;
    const void *bytes = packer->parcel->body;
    if (!packer->parcel->body_is_borrowed) {
        bytes = offer->packed_copy = ppi_pool_take(&offer->peer->lane->pool, size);
        if (!bytes)
            return false;
    }
    ppi_buffer_open(offer->peer->lane, &offer->parts[0], (pp_chunk){bytes, size},
                    offer->packed_copy ? PPI_OF_POOL : PPI_OF_PROGRAM);
    packer->announcement.packed_address = (uintptr_t)bytes;
    return !offer->packed_copy || copy_packed(offer->peer, packer, offer->packed_copy);
}

struct ppi_offer *ppi_offer_new(struct ppi_peer *peer, struct ppi_packer *packer,
                                bool offers_packed)
{
    const struct ppi_outgoing *parcel = packer->parcel;
    size_t part_count = 1 + parcel->chunk_count;
    struct ppi_offer *offer = ppi_pool_take(&peer->lane->pool, size_with_parts(part_count));
    if (!offer)
        return NULL;
    *offer = (struct ppi_offer){.peer = peer, .part_count = part_count};
    offer->is_of_call = parcel->call != 0;
    offer->is_reply = parcel->action == PPI_REPLY;
    offer->parts[0].size = 0;
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        bool is_borrowed = parcel->chunks[i].size >= packer->borrow_from;
        ppi_buffer_open(peer->lane, &offer->parts[1 + i],
                        is_borrowed ? parcel->chunks[i] : (pp_chunk){0}, PPI_OF_PROGRAM);
        offer->offered_bytes += offer->parts[1 + i].size;
    }
    if (offers_packed && !offer_packed(offer, packer)) {
        ppi_offer_free(offer);
        return NULL;
    }
    offer->offered_bytes += offer->parts[0].size;
    /* The id is chosen after the copy, during which other threads may have made offers. The id 0
     * means no offer. */
    offer->id = peer->offers.last_id == UINT32_MAX ? 1 : peer->offers.last_id + 1;
    packer->announcement.offer = offer->id;
    return offer;
}

static uint64_t copied_bytes(const struct ppi_offer *offer)
{
    return size_with_parts(offer->part_count) + (offer->packed_copy ? offer->parts[0].size : 0);
}

/* Borrowed chunks count too, since the program cannot reuse them meanwhile. */
static uint64_t reply_bytes(const struct ppi_offer *offer)
{
    return offer->is_reply ? size_with_parts(offer->part_count) + offer->offered_bytes : 0;
}

void ppi_offer_free(struct ppi_offer *offer)
{
    if (!offer)
        return;
    struct ppi_pool *pool = &offer->peer->lane->pool;
    const uint64_t packed_size = offer->parts[0].size;
    for (size_t i = 0; i < offer->part_count; i++)
        ppi_buffer_close(offer->peer->lane, &offer->parts[i]);
    ppi_pool_give(pool, offer->packed_copy, packed_size);
    ppi_pool_give(pool, offer, size_with_parts(offer->part_count));
}

void ppi_offer_open(struct ppi_offer *offer, struct ppi_completion *completion)
{
    struct ppi_peer *peer = offer->peer;
    offer->completion = completion;
    offer->backlog = ppi_running_lane ? copied_bytes(offer) : 0;
    peer->lane->backlog += offer->backlog;
    ppi_throttle_add_copies(peer, copied_bytes(offer));
    ppi_replies_add(peer, reply_bytes(offer));
    peer->offers.count++;
    peer->offers.last_id = offer->id;
    ppi_list_append(&peer->offers.all, &offer->node);
    ppi_count(peer->lane, PPI_RENDEZVOUS_SENT, 1);
}

static void give_memory_back(struct ppi_offer *offer)
{
    for (size_t i = 1; i < offer->part_count; i++)
        ppi_buffer_close(offer->peer->lane, &offer->parts[i]);
    ppi_completion_queue(offer->completion, PP_ERR_REFUSED);
    offer->completion = NULL;
}

static void retire_if_idle(struct ppi_offer *offer)
{
    if (offer->is_withdrawn && offer->writes == 0)
        give_memory_back(offer);
    if (!offer->is_finished || offer->writes > 0)
        return;
    struct ppi_peer *peer = offer->peer;
    pp_port *lane = peer->lane;
    if (offer->status == PP_OK) {
        ppi_count(lane, PPI_RMA_BYTES, offer->offered_bytes);
        peer->bytes_sent += offer->offered_bytes - offer->pulled_bytes;
    } else if (offer->status == PP_ERR_CANCELED && peer->failure != PP_ERR_CANCELED) {
        /* The reply's call has ended. A late reply is not a failure, whatever its size. */
        offer->status = PP_OK;
    } else if (!offer->completion && !offer->is_of_call && !offer->is_withdrawn &&
               offer->status != PP_ERR_REFUSED && !ppi_peer_is_lost(peer)) {
        ppi_async_error_note(peer, offer->status);
    }
    ppi_completion_queue(offer->completion, offer->status);
    lane->backlog -= offer->backlog;
    ppi_throttle_add_copies(peer, -copied_bytes(offer));
    ppi_replies_remove(peer, reply_bytes(offer));
    peer->offers.count--;
    ppi_list_remove(&offer->node);
    ppi_offer_free(offer);
    if (peer->awaits_room)
        ppi_peer_schedule_outbox(peer);
}

static void end_write(void *context)
{
    struct ppi_offer *offer = context;
    assert(offer->writes > 0);
    offer->writes--;
    ppi_note_offer_step(offer->peer, offer->id);
    retire_if_idle(offer);
}

bool ppi_offers_are_over(const struct ppi_peer *peer, uint32_t last)
{
    const struct ppi_offer *oldest = ppi_list_first(&peer->offers.all);
    return !oldest || ppi_is_before(last, oldest->id);
}

/* The receiver takes offers roughly in order, so the search ends near the front. */
static struct ppi_offer *find_unfinished(const struct ppi_peer *peer, uint32_t id)
{
    PPI_EACH (struct ppi_offer, offer, &peer->offers.all)
        if (offer->id == id && !offer->is_finished)
            return offer;
    return NULL;
}

bool ppi_offer_take_grant(struct ppi_peer *peer, const struct ppi_control *grant)
{
    struct ppi_offer *offer = find_unfinished(peer, grant->offer);
    struct ppi_route *route = ppi_route_find(peer, grant->route);
    if (!offer || !route || grant->part >= offer->part_count)
        return false;
    if (offer->is_withdrawn && grant->part > 0) {
        ppi_write_refuse(route, grant->epoch);
        return true;
    }
    struct ppi_buffer *part = &offer->parts[grant->part];
    if (grant->offset >= part->size || grant->size > part->size - grant->offset)
        return false;

    const struct ppi_transfer transfer = {part->data + grant->offset, grant->size, grant->address,
                                          grant->key, .tag = grant->tag};
    if (!ppi_write_is_valid(route, &transfer))
        return false;
    offer->writes += ppi_write_queue(route, grant->epoch, &transfer, part, end_write, offer);
    return true;
}

bool ppi_offer_take_pull(struct ppi_peer *peer, const struct ppi_control *pull)
{
    struct ppi_offer *offer = find_unfinished(peer, pull->offer);
    if (!offer || offer->is_withdrawn || pull->part > offer->part_count ||
        pull->part_count > offer->part_count - pull->part)
        return false;
    for (size_t i = pull->part; i < (size_t)pull->part + pull->part_count; i++) {
        const struct ppi_buffer *part = &offer->parts[i];
        if (part->size >= PPI_SHORT_PART || part->size > offer->offered_bytes - offer->pulled_bytes)
            return false;
        offer->pulled_bytes += part->size;
        if (ppi_frame_link(peer))
            ppi_count_on_rail(ppi_frame_link(peer)->rail, part->size);
        if (part->size > 0)
            ppi_control_bytes_send(peer, PPI_CONTROL_PULLED, PP_OK, part->data, part->size);
    }
    return true;
}

static void finish(struct ppi_offer *offer, pp_status status)
{
    offer->is_finished = true;
    ppi_note_offer_step(offer->peer, offer->id);
    offer->status = status;
    retire_if_idle(offer);
}

bool ppi_offer_take_finish(struct ppi_peer *peer, const struct ppi_control *control)
{
    struct ppi_offer *offer = find_unfinished(peer, control->offer);
    pp_status status = (pp_status)control->status;
    if (!offer || (status != PP_OK && status != PP_ERR_REFUSED && status != PP_ERR_LIMIT &&
                   status != PP_ERR_MEMORY && !(status == PP_ERR_CANCELED && offer->is_reply)))
        return false;
    finish(offer, status);
    return true;
}

void ppi_offers_withdraw(struct ppi_peer *peer, const void *user)
{
    bool is_writing = false;
    PPI_EACH (struct ppi_offer, offer, &peer->offers.all)
        if (offer->completion && offer->completion->done.user == user) {
            offer->is_withdrawn = true;
            is_writing |= offer->writes > 0;
            retire_if_idle(offer);
        }
    if (is_writing)
        ppi_routes_replace_links(peer);
}

void ppi_offers_progress(struct ppi_peer *peer)
{
    if (!ppi_peer_is_disconnected(peer))
        return;
    PPI_EACH (struct ppi_offer, offer, &peer->offers.all)
        if (!offer->is_finished)
            finish(offer, peer->failure);
}
