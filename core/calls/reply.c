/* pp_reply and pp_post_reply: answer a request that is being handled or has been kept. */
#include "base/error.h"
#include "core/calls/relay.h"
#include "core/parcels/receive/keep.h"
#include "core/parcels/send/send.h"
#include "core/state/threads/lock.h"

/* The right to answer a call. A reply takes this right from the request, so that the call is
 * answered only once, and gives it back if the reply cannot be sent. */
struct claim {
    pp_call_id call;
    struct ppi_peer *peer;
    struct ppi_arrival *kept; /* The kept request, or NULL if its handler is running. */
};

static pp_status take_claim(pp_port *lane, const pp_parcel *request, const char *caller,
                            struct claim *claim)
{
    pp_port *running = ppi_running_lane;
    if (running && running->job == lane->job && running->handling == request) {
        if (running->handling_call) {
            *claim = (struct claim){running->handling_call, running->peers[request->source], NULL};
            running->handling_call = 0;
            return PP_OK;
        }
        /* The handler may have kept the request. */
        request = running->handling_arrival ? &running->handling_arrival->parcel : NULL;
    }
    claim->kept = ppi_keep_take_call(lane, request, &claim->call);
    if (!claim->kept)
        return ppi_fail(PP_ERR_STATE,
                        "%s: that parcel is no call, was answered already, or is neither being "
                        "handled on this thread nor kept",
                        caller);
    claim->peer = claim->kept->peer;
    return PP_OK;
}

static void return_claim(const struct claim *claim)
{
    if (claim->kept)
        ppi_keep_return_call(claim->kept, claim->call);
    else
        claim->peer->lane->handling_call = claim->call;
}

/* The general path of pp_reply if `done` is NULL, and otherwise of pp_post_reply. */
static PPI_OUT_OF_LINE pp_status reply_general(pp_port *lane, const pp_parcel *request,
                                               struct ppi_outgoing *reply, const pp_done *done)
{
    const char *caller = done ? "pp_post_reply" : "pp_reply";
    struct claim claim;
    pp_status status = ppi_require_phase(lane, PPI_RUNNING, caller);
    if (status == PP_OK && !request)
        status = ppi_fail(PP_ERR_ARGUMENT, "%s: the request is NULL", caller);
    if (status == PP_OK)
        status = ppi_send_measure(reply, lane->job->settings.max_parcel_size, caller);
    if (status == PP_OK)
        status = take_claim(lane, request, caller, &claim);
    if (status != PP_OK)
        return status;

    struct ppi_peer *peer = claim.peer;
    struct ppi_result result = {0};
    reply->action = reply->number = PPI_REPLY;
    reply->call = claim.call;
    /* The request's lane is not locked, so consult this lane's peer for the same rank. */
    const struct ppi_peer *own_peer = lane->peers[peer->rank];
    if (own_peer && !ppi_peer_is_active(own_peer))
        status = ppi_peer_fail(own_peer);
    else if (peer->lane != lane)
        status = ppi_relay(lane, peer, reply, done ? *done : (pp_done){0});
    else
        status = done ? ppi_post(peer, reply, *done, caller) : ppi_send_begin(peer, reply, &result);
    if (status != PP_OK)
        return_claim(&claim);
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
        ppi_send_call_alone(port->peers[request->source], PPI_REPLY, port->handling_call, data,
                            size)) {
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
