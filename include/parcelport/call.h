/* Calls: parcels that get exactly one answer.
 *
 * A call reaches its action's handler as a parcel does, in order with the lane's other parcels. A
 * reply keeps its place in the order too, but does not wait for a parcel that a placer has
 * deferred.
 *
 * A caller's calls wait while the replies to that caller are backed up. If two ranks hold each
 * other back in this way, their replies pass the waiting parcels. */
#ifndef PARCELPORT_CALL_H
#define PARCELPORT_CALL_H

#include "parcel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Identifies a call. An id is never 0, and one port never uses an id twice. */
typedef uint64_t pp_call_id;

/* Sends a request. If this returns PP_OK, `on_reply` runs exactly once, on this lane. Otherwise
 * `on_reply` never runs. The parcel that `on_reply` gets names the rank and the action that were
 * called, and may be kept. That parcel is empty if its status is one of these:
 *
 *   PP_ERR_TIMEOUT    No reply came within `timeout_ms`.
 *   PP_ERR_CANCELED   pp_cancel or pp_close ended the call.
 *   PP_ERR_REFUSED    The request was refused, declined by a placer, or dropped unanswered.
 *   PP_ERR_PEER_LOST  The rank was lost before it replied.
 *   PP_ERR_LIMIT      The request or the reply exceeds its receiver's max_parcel_size.
 *   PP_ERR_MEMORY     The receiver of the request or the reply had no memory for it.
 *
 * A timeout or a cancel does not stop the remote handler.
 *
 * pp_call blocks as pp_send does, but never past the deadline. To keep that promise, it copies a
 * large request that has a deadline. `on_reply` may run while pp_call blocks, and `*id` is set
 * before that can happen. `id` may be NULL. */
PP_API pp_status pp_call(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                         int timeout_ms, pp_handler on_reply, void *user, pp_call_id *id);

/* Ends a call early. Call this on the lane that made the call. `on_reply` gets PP_ERR_CANCELED when
 * the lane next makes progress, and a later reply is dropped. Canceling a call that has ended has
 * no effect. */
PP_API pp_status pp_cancel(pp_port *port, pp_call_id id);

/* Answers a request, either from its handler or later through the kept request. If a request is
 * still unanswered when its handler has returned and its last keep is released, the call fails with
 * PP_ERR_REFUSED.
 *
 * pp_reply blocks as pp_send does. If `port` is not the lane that the request arrived on, the reply
 * is copied, and leaves through the request's lane.
 *
 * Returns PP_ERR_STATE if the parcel is not a call, or was answered already. After a failure that
 * sent nothing, the request may be answered again. */
PP_API pp_status pp_reply(pp_port *port, const pp_parcel *request, const void *data, size_t size);

/* Returns nonzero if the parcel is a call that has not been answered yet. The parcel is one that
 * this thread is handling, or is kept. */
PP_API int pp_is_call(pp_port *port, const pp_parcel *parcel);

/* Answers a request as pp_reply does, but fails the call with PP_ERR_REFUSED. It never blocks. The
 * caller finds the first 512 bytes of `why` in pp_last_error. `why` may be NULL. */
PP_API pp_status pp_refuse(pp_port *port, const pp_parcel *request, const char *why);

/* Versions of pp_call and pp_reply that take chunks, as pp_post does. They never block, so one slow
 * peer cannot stall a service. The chunks are borrowed until `done`, which may run before or after
 * `on_reply`. A timeout or a cancel does not make `done` run sooner. */
PP_API pp_status pp_post_call(pp_port *port, int rank, pp_action action, const void *data,
                              size_t size, const pp_chunk *chunks, size_t chunk_count, pp_done done,
                              int timeout_ms, pp_handler on_reply, void *user, pp_call_id *id);
PP_API pp_status pp_post_reply(pp_port *port, const pp_parcel *request, const void *data,
                               size_t size, const pp_chunk *chunks, size_t chunk_count,
                               pp_done done);

/* As pp_set_placer, for the replies to this action's calls. The caller sets it, and the placer gets
 * the call's `user`. If the placer declines a reply, the call ends with PP_ERR_REFUSED.
 *
 * The library writes to the places only until `on_reply` runs, which gets the placer's context
 * whatever its status. So a timeout or a cancel first stops the transfer, which can take 100 ms
 * more. */
PP_API pp_status pp_set_reply_placer(pp_port *port, pp_action action, pp_placer placer);

/* Lets the replies to this action's calls overtake other parcels, and be overtaken. The caller sets
 * it. */
PP_API pp_status pp_set_replies_unordered(pp_port *port, pp_action action);

#ifdef __cplusplus
}
#endif
#endif
