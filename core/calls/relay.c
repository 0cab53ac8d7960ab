/* Hands a reply over to the lane on which its request arrived, and hands the reply's `done` back.
 *
 * A parcel arrives on the lane with its sender's lane index, and the caller may be making progress
 * on its own lane only. Nothing here blocks, because one thread may be driving both lanes. */
#include "core/calls/relay.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "core/link/throttle.h"
#include "core/parcels/receive/refusal.h"
#include "core/parcels/send/submit.h"
#include "core/state/threads/completion.h"
#include "core/state/threads/work_item.h"

struct relay {
    struct ppi_work_item item;
    pp_port *from;
    struct ppi_peer *peer;
    struct ppi_outgoing reply;
    pp_done done;
    pp_status status;
    pp_chunk chunks[]; /* The reply's body follows the chunks. */
};

static size_t allocation_size(const struct ppi_outgoing *reply)
{
    return sizeof(struct relay) + reply->chunk_count * sizeof(pp_chunk) + reply->body_size;
}

/* The bytes that count towards the peer's throttle until the request's lane takes the reply. */
static uint64_t throttled_bytes(const struct ppi_outgoing *reply)
{
    return sizeof(struct relay) + reply->payload_size;
}

static void free_relay(struct relay *relay)
{
    ppi_peer_drop(relay->peer);
    free(relay);
}

/* Runs on the lane on which the program replied. */
static void run_done(pp_port *lane, struct ppi_work_item *item)
{
    struct relay *relay = PPI_OWNER(item, struct relay, item);
    if (relay->status != PP_OK)
        ppi_set_error("a reply did not reach rank %d: %s", relay->peer->rank,
                      pp_strerror(relay->status));
    ppi_run_done(lane, relay->done, relay->status);
    free_relay(relay);
}

static void on_sent(pp_port *lane, pp_status status, void *context)
{
    (void)lane;
    struct relay *relay = context;
    atomic_fetch_sub(&relay->from->calls.relayed_bytes, allocation_size(&relay->reply));
    if (!relay->done.call) {
        free_relay(relay);
        return;
    }
    relay->status = status;
    relay->item = (struct ppi_work_item){.run = run_done};
    ppi_work_item_post(relay->from, &relay->item);
}

/* Runs on the request's lane. */
static void send_reply(pp_port *lane, struct ppi_work_item *item)
{
    struct relay *relay = PPI_OWNER(item, struct relay, item);
    ppi_throttle_add_relayed(relay->peer, -throttled_bytes(&relay->reply));
    const pp_status status =
        !ppi_peer_is_active(relay->peer)
            ? ppi_peer_fail(relay->peer)
            : ppi_submit(relay->peer, &relay->reply, (pp_done){on_sent, relay});
    ppi_throttle_review(relay->peer);
    if (status != PP_OK) {
        ppi_refuse(relay->peer, relay->reply.call, PP_ERR_MEMORY);
        on_sent(lane, status, relay);
    }
}

pp_status ppi_relay(pp_port *lane, struct ppi_peer *peer, const struct ppi_outgoing *reply,
                    pp_done done)
{
    uint64_t size = allocation_size(reply), limit = lane->job->settings.max_backlog;
    uint64_t waiting = atomic_load(&lane->calls.relayed_bytes);
    if (ppi_running_lane && waiting + size > limit)
        return ppi_fail(PP_ERR_LIMIT,
                        "%" PRIu64 " bytes of replies wait for other lanes, and %" PRIu64
                        " more would pass max_backlog (%s); reply from outside callbacks, or "
                        "raise it",
                        waiting, size, ppi_size_text(limit).text);
    struct relay *relay = malloc(size);
    if (!relay)
        return ppi_out_of_memory("a copy of a reply");

    *relay =
        (struct relay){{.run = send_reply, .only_sends = true}, lane, peer, *reply, done, PP_OK};
    ppi_peer_hold(peer);
    ppi_copy(relay->chunks, reply->chunks, reply->chunk_count * sizeof(pp_chunk));
    /* The body may be long, and copying it does not need the lane's lock. */
    ppi_unlock(lane);
    ppi_copy(relay->chunks + reply->chunk_count, reply->body, reply->body_size);
    ppi_lock(lane);
    relay->reply.chunks = relay->chunks;
    relay->reply.body = relay->chunks + reply->chunk_count;
    relay->reply.body_is_borrowed = reply->chunk_count == 0;
    relay->reply.is_accepted = true;
    atomic_fetch_add(&lane->calls.relayed_bytes, size);
    ppi_throttle_add_relayed(peer, throttled_bytes(reply));
    ppi_work_item_post(peer->lane, &relay->item);
    return PP_OK;
}
