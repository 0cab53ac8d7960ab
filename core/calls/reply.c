/* pp_reply and pp_post_reply: answer a request that is being handled or has been kept. */
#include "base/error.h"
#include "core/calls/claim.h"
#include "core/calls/relay.h"
#include "core/parcels/receive/keep.h"
#include "core/parcels/send/send.h"
#include "core/state/threads/lock.h"

/* The general path of pp_reply if `done` is NULL, and otherwise of pp_post_reply. */
static PPI_OUT_OF_LINE pp_status reply_general(pp_port *lane, const pp_parcel *request,
                                               struct ppi_outgoing *reply, const pp_done *done)
{
    const char *caller = done ? "pp_post_reply" : "pp_reply";
    struct ppi_claim claim;
    pp_status status = ppi_require_phase(lane, PPI_RUNNING, caller);
    if (status == PP_OK && !request)
        status = ppi_fail(PP_ERR_ARGUMENT, "%s: the request is NULL", caller);
    if (status == PP_OK)
        status = ppi_send_measure(reply, lane->job->settings.max_parcel_size, caller);
    if (status == PP_OK)
        status = ppi_claim_take(lane, request, caller, &claim);
    if (status != PP_OK)
        return status;

    struct ppi_peer *peer = claim.peer;
    struct ppi_result result = {0};
    reply->action = reply->number = PPI_REPLY;
    reply->call = claim.call;
    /* The request's lane may not be locked, so consult this lane's peer for the same rank. */
    const struct ppi_peer *own_peer = peer->lane == lane ? peer : ppi_peer_find(lane, peer->rank);
    if (own_peer && !ppi_peer_is_active(own_peer))
        status = ppi_peer_fail(own_peer);
    else if (peer->lane != lane)
        status = ppi_relay(lane, peer, reply, done ? *done : (pp_done){0});
    else
        status = done ? ppi_post(peer, reply, *done, caller) : ppi_send_begin(peer, reply, &result);
    if (status != PP_OK)
        ppi_claim_return(&claim);
    else if (!done && peer->lane == lane)
        status = ppi_send_end(peer, reply, &result);
    return status;
}

pp_status pp_reply(pp_port *port, const pp_parcel *request, const void *data, size_t size)
{
    if (PPI_UNLIKELY(!port))
        return ppi_fail_null_port("pp_reply");
    ppi_lock(port);
    if (PPI_LIKELY(port->handling == request && port->handling_call && port->action_count) &&
        ppi_send_small_call(port->handling_peer, PPI_REPLY, port->handling_call, data, size)) {
        port->handling_call = 0;
        return ppi_unlock_with(port, PP_OK);
    }
    struct ppi_outgoing reply = {.body = data, .body_size = size};
    return ppi_unlock_with(port, reply_general(port, request, &reply, NULL));
}

pp_status pp_post_reply(pp_port *port, const pp_parcel *request, const void *data, size_t size,
                        const pp_chunk *chunks, size_t chunk_count, pp_done done)
{
    if (!port)
        return ppi_fail_null_port("pp_post_reply");
    struct ppi_outgoing reply = {
        .body = data, .body_size = size, .chunks = chunks, .chunk_count = chunk_count};
    ppi_lock(port);
    return ppi_unlock_with(port, reply_general(port, request, &reply, &done));
}
