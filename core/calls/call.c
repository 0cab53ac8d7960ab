/* pp_call and pp_post_call: send a request, and block no longer than the call's deadline. */
#include "base/error.h"
#include "core/calls/pending.h"
#include "core/link/peer_loss.h"
#include "core/link/throttle.h"
#include "core/parcels/send/send.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"

struct request {
    struct ppi_outgoing parcel;
    int timeout_ms;
    pp_handler on_reply;
    void *user;
    pp_call_id *id;
    struct ppi_call *call; /* Reserved for the request by `prepare`. */
};

/* Validates the request, finds its peer, and reserves a call id. */
static pp_status prepare(pp_port *lane, int rank, struct request *request, const char *caller,
                         struct ppi_peer **peer)
{
    if (!request->on_reply)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: on_reply is NULL; to want no reply, send a parcel",
                        caller);
    if (request->timeout_ms < -1)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: the timeout is %d; use -1 for none", caller,
                        request->timeout_ms);
    pp_status status = ppi_send_prepare(lane, rank, &request->parcel, caller, peer);
    if (status == PP_OK)
        status = ppi_calls_grow(lane);
    if (status != PP_OK)
        return status;
    /* The id is reserved now, because a long copy of the request releases the lane's lock. */
    request->call = ppi_call_take(lane);
    request->parcel.call = request->call->id;
    return PP_OK;
}

/* `status` is the result of sending the request. Makes the call pending if that is PP_OK, and
 * otherwise returns the call to the free list. */
static pp_status open_call(struct ppi_peer *peer, const struct request *request, pp_status status)
{
    if (status != PP_OK) {
        ppi_call_recycle(peer->lane, request->call);
        return status;
    }
    if (request->id)
        *request->id = request->parcel.call;
    ppi_call_open(request->call, peer, request->parcel.action, request->timeout_ms,
                  request->on_reply, request->user);
    return PP_OK;
}

struct waiting {
    struct ppi_peer *peer;
    pp_call_id call;
};

static bool has_room_or_has_ended(void *context)
{
    const struct waiting *waiting = context;
    return ppi_has_room_to_post(waiting->peer) ||
           !ppi_call_find(waiting->peer->lane, waiting->call);
}

static void await_room(struct ppi_peer *peer, pp_call_id call)
{
    ppi_block(peer->lane, (struct ppi_wait_reason){"pp_call", peer}, has_room_or_has_ended,
              &(struct waiting){peer, call});
}

/* Each call that times out leaves a copy of its request in the outbox. A stopped peer must not make
 * those copies pile up without limit. Beyond max_backlog a request therefore waits here, and may
 * time out without having been sent. */
static void call_when_there_is_room(struct ppi_peer *peer, const struct request *request)
{
    open_call(peer, request, PP_OK);
    await_room(peer, request->parcel.call);
    if (ppi_call_find(peer->lane, request->parcel.call) && !ppi_peer_is_lost(peer) &&
        ppi_submit(peer, &request->parcel, (pp_done){0}) != PP_OK)
        ppi_peer_lose_for_memory(peer);
}

/* Sends a copy of the request. A zero-copy send would not do, because a stopped peer could hold the
 * program's buffer past the deadline. */
static pp_status call_until_deadline(struct ppi_peer *peer, const struct request *request)
{
    if (!ppi_has_room_to_post(peer) &&
        ppi_bytes_queued(peer) > peer->lane->job->settings.max_backlog) {
        call_when_there_is_room(peer, request);
        return PP_OK;
    }
    pp_status status = open_call(peer, request, ppi_submit(peer, &request->parcel, (pp_done){0}));
    if (status != PP_OK)
        return status;
    if (!ppi_has_room_to_post(peer))
        await_room(peer, request->parcel.call);
    else
        ppi_send_end(peer, &request->parcel, NULL);
    return PP_OK;
}

/* The general path of pp_call. */
static PPI_OUT_OF_LINE pp_status call_general(pp_port *lane, int rank, struct request *request)
{
    struct ppi_peer *peer;
    pp_status status = prepare(lane, rank, request, "pp_call", &peer);
    if (status != PP_OK)
        return status;
    if (request->timeout_ms >= 0 && !ppi_running_lane)
        return call_until_deadline(peer, request);

    struct ppi_result result = {0};
    status = open_call(peer, request, ppi_send_begin(peer, &request->parcel, &result));
    if (status != PP_OK)
        return status;
    /* From here on, `on_reply` reports any failure. */
    ppi_send_end(peer, &request->parcel, &result);
    return PP_OK;
}

/* The fast path: sends a small request, and returns the peer. Returns NULL if
 * the request needs the general path. */
static inline struct ppi_peer *send_small(pp_port *lane, int rank, pp_action action,
                                          const void *data, size_t size)
{
    struct ppi_peer *peer = ppi_peer_find_reachable(lane, rank);
    if (PPI_UNLIKELY(!peer || action >= lane->action_count || !lane->calls.first_free))
        return NULL;
    uint32_t number = peer->action_numbers[action];
    return number != PPI_NO_HANDLER &&
                   ppi_send_small_call(peer, number, ppi_call_next_id(lane), data, size)
               ? peer
               : NULL;
}

pp_status pp_call(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                  int timeout_ms, pp_handler on_reply, void *user, pp_call_id *id)
{
    if (PPI_UNLIKELY(!port))
        return ppi_fail_null_port("pp_call");
    ppi_lock(port);
    struct ppi_peer *peer =
        on_reply && timeout_ms >= -1 ? send_small(port, rank, action, data, size) : NULL;
    if (PPI_UNLIKELY(!peer)) {
        const struct ppi_outgoing parcel = {.action = action, .body = data, .body_size = size};
        struct request request = {parcel, timeout_ms, on_reply, user, id, NULL};
        return ppi_unlock_with(port, call_general(port, rank, &request));
    }
    struct ppi_call *call = ppi_call_take(port);
    ppi_call_open(call, peer, action, timeout_ms, on_reply, user);
    if (id)
        *id = call->id;
    return ppi_unlock_with(port, PP_OK);
}

pp_status pp_post_call(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                       const pp_chunk *chunks, size_t chunk_count, pp_done done, int timeout_ms,
                       pp_handler on_reply, void *user, pp_call_id *id)
{
    if (!port)
        return ppi_fail_null_port("pp_post_call");
    const struct ppi_outgoing parcel = {.action = action,
                                        .body = data,
                                        .body_size = size,
                                        .chunks = chunks,
                                        .chunk_count = chunk_count};
    struct request request = {parcel, timeout_ms, on_reply, user, id, NULL};
    ppi_lock(port);
    struct ppi_peer *peer;
    pp_status status = prepare(port, rank, &request, "pp_post_call", &peer);
    if (status == PP_OK)
        status = open_call(peer, &request, ppi_post(peer, &request.parcel, done, "pp_post_call"));
    return ppi_unlock_with(port, status);
}
