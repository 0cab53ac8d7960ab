/* Passes a reply to the lane of its request, and its `done` back.
 *
 * What is sent on a lane arrives on that lane, and the caller may be making progress on no other
 * than its own. Nothing here waits, because one thread may be driving both lanes. */
#include "core/calls/relay.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "core/link/throttle.h"
#include "core/parcels/receive/refusal.h"
#include "core/parcels/send/submit.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/work_item.h"

struct relay {
    struct ppi_work_item item;
    pp_port *from;
    struct ppi_peer *peer;
    struct ppi_outgoing reply;
    pp_done done;
    pp_status status;
    pp_chunk chunks[]; /* And then the body. */
};

static size_t size_for(const struct ppi_outgoing *reply)
{
    return sizeof(struct relay) + reply->chunk_count * sizeof(pp_chunk) + reply->body_size;
}

/* What counts towards throttling until the request's lane has the reply. */
static uint64_t weight_of(const struct ppi_outgoing *reply)
{
    return sizeof(struct relay) + reply->payload_size;
}

static void run_done(pp_port *lane, struct ppi_work_item *item)
{
    struct relay *relay = PPI_OWNER(item, struct relay, item);
    if (relay->status != PP_OK)
        ppi_set_error("a reply did not reach rank %d: %s", relay->peer->rank,
                      pp_strerror(relay->status));
    lane->events++;
    ppi_begin_callback(lane);
    relay->done.call(lane, relay->status, relay->done.user);
    ppi_end_callback(lane);
    free(relay);
}

static void end(pp_port *lane, pp_status status, void *context)
{
    (void)lane;
    struct relay *relay = context;
    atomic_fetch_sub(&relay->from->calls.relayed_bytes, size_for(&relay->reply));
    if (!relay->done.call) {
        free(relay);
        return;
    }
    relay->status = status;
    relay->item.run = run_done;
    ppi_work_item_post(relay->from, &relay->item);
}

static void send_reply(pp_port *lane, struct ppi_work_item *item)
{
    struct relay *relay = PPI_OWNER(item, struct relay, item);
    ppi_throttle_add_relayed(relay->peer, -weight_of(&relay->reply));
    const pp_status status = !ppi_peer_is_active(relay->peer)
                                 ? ppi_peer_fail(relay->peer)
                                 : ppi_submit(relay->peer, &relay->reply, (pp_done){end, relay});
    ppi_throttle_review(relay->peer);
    if (status != PP_OK) {
        ppi_refuse(relay->peer, relay->reply.call, PP_ERR_MEMORY);
        end(lane, status, relay);
    }
}

pp_status ppi_relay(pp_port *lane, struct ppi_peer *peer, const struct ppi_outgoing *reply,
                    pp_done done)
{
    uint64_t size = size_for(reply), limit = lane->job->settings.max_backlog;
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

    *relay = (struct relay){{.run = send_reply}, lane, peer, *reply, done, PP_OK};
    ppi_copy(relay->chunks, reply->chunks, reply->chunk_count * sizeof(pp_chunk));
    /* The body may be long, and nothing here needs this lane. */
    ppi_unlock(lane);
    ppi_copy(relay->chunks + reply->chunk_count, reply->body, reply->body_size);
    ppi_lock(lane);
    relay->reply.chunks = relay->chunks;
    relay->reply.body = relay->chunks + reply->chunk_count;
    relay->reply.body_is_borrowed = reply->chunk_count == 0;
    relay->reply.is_accepted = true;
    atomic_fetch_add(&lane->calls.relayed_bytes, size);
    ppi_throttle_add_relayed(peer, weight_of(reply));
    ppi_work_item_post_send(peer->lane, &relay->item);
    return PP_OK;
}
