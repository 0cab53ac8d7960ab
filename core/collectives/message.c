/* Sends collective messages as parcels of a built-in action. A message that arrives waits in the
 * unexpected queue until a receive matches its source and tag. Segments bypass the queue. */
#include "core/collectives/message.h"

#include "base/error.h"
#include "core/collectives/abort_notice.h"
#include "core/collectives/failure.h"
#include "core/collectives/pipeline.h"
#include "core/link/burst.h"
#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/parcels/send/submit.h"
#include "core/state/threads/lock.h"
#include "core/state/trace/trace.h"

/* ---- Sending ---- */

struct ppi_collective ppi_collective_begin(pp_port *lane, const char *caller)
{
    ppi_assert_locked(lane);
    lane->collectives.caller = caller;
    ppi_flush_bursts(lane);
    return (struct ppi_collective){lane, {.tag = lane->collectives.next_tag++}};
}

static void on_done(pp_port *lane, pp_status status, void *peer)
{
    struct ppi_collectives *collectives = &lane->collectives;
    ppi_lock(lane);
    assert(collectives->in_flight > 0);
    collectives->in_flight--;
    if (status != PP_OK && !collectives->failed_peer) {
        collectives->failed_peer = peer;
        collectives->send_failure = status;
    }
    ppi_unlock(lane);
}

static pp_status submit(struct ppi_peer *peer, const void *body, size_t size, pp_chunk segment)
{
    const struct ppi_outgoing message = {
        .action = PPI_COLLECTIVE,
        .number = PPI_COLLECTIVE,
        .body = body,
        .body_size = size,
        .chunks = &segment,
        .chunk_count = segment.size > 0,
        .payload_size = size + segment.size,
    };
    pp_status status;
    if (message.chunk_count == 0 && size <= PPI_MAX_SMALL) {
        const uint64_t began = peer->lane->trace ? ppi_now(peer->lane) : 0;
        status = ppi_submit_small(peer, PPI_COLLECTIVE, PPI_COLLECTIVE, body, size);
        if (began && status == PP_OK)
            ppi_trace_sent(peer, &message, false, began);
    } else {
        status = ppi_submit(peer, &message, (pp_done){on_done, peer});
        peer->lane->collectives.in_flight += status == PP_OK;
    }
    if (status == PP_OK) {
        ppi_count(peer->lane, PPI_COLLECTIVE_MESSAGES_SENT, 1);
        ppi_count(peer->lane, PPI_COLLECTIVE_BYTES,
                  message.payload_size - sizeof(struct ppi_envelope));
    }
    return status;
}

pp_status ppi_collective_post(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                              const void *data, size_t size)
{
    const size_t body_size = sizeof *envelope + size;
    uint8_t *body = ppi_pool_take(&peer->lane->pool, body_size);
    if (!body)
        return ppi_out_of_memory("a collective's data");
    memcpy(body, envelope, sizeof *envelope);
    ppi_copy(body + sizeof *envelope, data, size);
    pp_status status = submit(peer, body, body_size, (pp_chunk){0});
    ppi_pool_give(&peer->lane->pool, body, body_size);
    ppi_flush_begin(peer);
    return status;
}

pp_status ppi_collective_post_segment(struct ppi_peer *peer, const struct ppi_envelope *envelope,
                                      pp_chunk segment)
{
    return submit(peer, envelope, sizeof *envelope, segment);
}

struct exchange {
    const struct ppi_collective *collective;
    struct ppi_peer *peer;
    struct ppi_collective_message *message;
};

static bool is_sent(const struct ppi_peer *peer)
{
    return peer->lane->collectives.in_flight == 0 && ppi_outbox_is_drained(peer);
}

static bool is_sent_or_failed(void *context)
{
    const struct exchange *exchange = context;
    return is_sent(exchange->peer) || ppi_collective_has_failed(exchange->collective);
}

pp_status ppi_collective_send(const struct ppi_collective *collective, int rank, const void *data,
                              size_t size)
{
    struct exchange exchange = {.collective = collective};
    pp_status status = ppi_collective_connect(collective->lane, rank, &exchange.peer);
    if (status == PP_OK)
        status = ppi_collective_post(exchange.peer, &collective->envelope, data, size);
    if (status != PP_OK)
        return status;
    if (!is_sent(exchange.peer))
        ppi_block(collective->lane, ppi_collective_wait_reason(collective->lane, exchange.peer),
                  is_sent_or_failed, &exchange);
    status = ppi_collective_check(collective);
    if (status == PP_OK && ppi_peer_is_lost(exchange.peer) &&
        ppi_outbox_has_collective(&exchange.peer->outbox))
        return ppi_collective_fail_gone(exchange.peer);
    return status;
}

/* ---- Receiving ---- */

static void enqueue_unexpected(struct ppi_peer *peer, const pp_parcel *parcel)
{
    pp_port *lane = peer->lane;
    const struct ppi_envelope *envelope = parcel->data;
    if (parcel->size < sizeof *envelope || (envelope->kind == PPI_MESSAGE_ABORT &&
                                            envelope->failed_rank >= (uint32_t)lane->job->size)) {
        ppi_collective_fail_malformed(peer);
        return;
    }
    const size_t size = parcel->size - sizeof *envelope;
    struct ppi_collective_message *message = ppi_pool_take(&lane->pool, sizeof *message + size);
    if (!message) {
        ppi_peer_lose_for_memory(peer);
        return;
    }
    *message =
        (struct ppi_collective_message){.source = peer->rank, .size = size, .envelope = *envelope};
    ppi_copy(message->content, envelope + 1, size);
    ppi_list_append(&lane->collectives.unexpected, &message->node);
    if (envelope->kind == PPI_MESSAGE_ABORT)
        ppi_answer_abort_notice(peer, envelope);
}

void ppi_collective_on_arrival(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    if (lane->handling_peer->connection)
        ppi_collective_fail_malformed(lane->handling_peer);
    else if (parcel->chunk_count > 0)
        ppi_pipeline_take(lane->collectives.pipeline, parcel);
    else
        enqueue_unexpected(lane->handling_peer, parcel);
}

static struct ppi_collective_message *match(const struct ppi_collective *collective, int rank)
{
    PPI_EACH (struct ppi_collective_message, message, &collective->lane->collectives.unexpected)
        if (message->source == rank && message->envelope.tag == collective->envelope.tag &&
            message->envelope.kind != PPI_MESSAGE_ABORT)
            return message;
    return NULL;
}

static bool is_received_or_failed(void *context)
{
    struct exchange *exchange = context;
    const struct ppi_peer *peer = exchange->peer;
    exchange->message = match(exchange->collective, peer->rank);
    return (exchange->message ? ppi_outbox_is_drained(peer) : ppi_has_left_collectives(peer)) ||
           ppi_collective_has_failed(exchange->collective);
}

pp_status ppi_collective_receive(const struct ppi_collective *collective, int rank,
                                 struct ppi_collective_message **message)
{
    struct exchange exchange = {.collective = collective, .peer = collective->lane->peers[rank]};
    /* Without a link to the rank, its death would go unnoticed. */
    pp_status status =
        exchange.peer ? PP_OK : ppi_collective_connect(collective->lane, rank, &exchange.peer);
    if (status != PP_OK)
        return status;
    ppi_block(collective->lane, ppi_collective_wait_reason(collective->lane, exchange.peer),
              is_received_or_failed, &exchange);
    status = ppi_collective_check(collective);
    if (status != PP_OK)
        return status;
    if (!exchange.message)
        return ppi_collective_fail_gone(exchange.peer);
    ppi_list_remove(&exchange.message->node);
    *message = exchange.message;
    return PP_OK;
}

void ppi_collective_release(pp_port *lane, struct ppi_collective_message *message)
{
    if (message)
        ppi_pool_give(&lane->pool, message, sizeof *message + message->size);
}

void ppi_collectives_init(struct ppi_collectives *collectives)
{
    ppi_list_init(&collectives->unexpected);
}

void ppi_collectives_free(pp_port *lane)
{
    for (struct ppi_collective_message *message;
         (message = ppi_list_pop(&lane->collectives.unexpected));)
        ppi_collective_release(lane, message);
}
