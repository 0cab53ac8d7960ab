/* Calls: parcels that get one answer.
 *
 * A call reaches its action's handler as a parcel does, in order with the lane's other parcels. Its
 * reply keeps its place in the order too, but does not wait for a parcel that a placer puts off.
 *
 * A caller's calls wait while the replies to it are backed up. If two ranks wait so for each other,
 * their replies pass the parcels that wait. */
#ifndef PARCELPORT_CALL_H
#define PARCELPORT_CALL_H

#include "parcel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Never 0, and never used twice by one port. */
typedef uint64_t pp_call_id;

/* After PP_OK, `on_reply` runs exactly once, on this lane; after anything else, never. Its parcel
 * has the rank and the action that were called, may be kept, and is empty unless its status is
 * PP_OK:
 *
 *   PP_ERR_TIMEOUT    no reply came within `timeout_ms`
 *   PP_ERR_CANCELED   by pp_cancel or pp_close
 *   PP_ERR_REFUSED    the placer declined the request, or it was dropped unanswered
 *   PP_ERR_PEER_LOST  the rank ended first
 *   PP_ERR_LIMIT      the request or the reply is over its receiver's max_parcel_size
 *   PP_ERR_MEMORY     or found no memory there
 *
 * A timeout or a cancel does not stop the remote handler.
 *
 * It blocks as pp_send does, but not past its deadline: for that, a large request with a deadline
 * is copied. `on_reply` may run while it blocks. `id` may be NULL, and is set before then. */
PP_API pp_status pp_call(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                         int timeout_ms, pp_handler on_reply, void *user, pp_call_id *id);

/* On the lane that made the call. `on_reply` gets PP_ERR_CANCELED when the lane next makes
 * progress, and a reply that comes later is dropped. Harmless for a call that has ended. */
PP_API pp_status pp_cancel(pp_port *port, pp_call_id id);

/* From the handler, or later with the kept request. A request that is not answered by the time that
 * its handler has returned and its last keep is released fails the call with PP_ERR_REFUSED.
 *
 * It blocks as pp_send does. On another lane than the request came by, it copies the reply, which
 * leaves by that lane, as any parcel does.
 *
 * PP_ERR_STATE for a parcel that is no call, or was answered already. After a failure that sent
 * nothing, the request may be answered again. */
PP_API pp_status pp_reply(pp_port *port, const pp_parcel *request, const void *data, size_t size);

/* As pp_post is to pp_send: these never block, so one slow peer cannot stall a service. The chunks
 * are borrowed until `done`, which may come before or after `on_reply`: a timeout or a cancel does
 * not hasten it. No placer is asked about a reply's chunks. */
PP_API pp_status pp_post_call(pp_port *port, int rank, pp_action action, const void *data,
                              size_t size, const pp_chunk *chunks, size_t chunk_count, pp_done done,
                              int timeout_ms, pp_handler on_reply, void *user, pp_call_id *id);
PP_API pp_status pp_post_reply(pp_port *port, const pp_parcel *request, const void *data,
                               size_t size, const pp_chunk *chunks, size_t chunk_count,
                               pp_done done);

#ifdef __cplusplus
}
#endif
#endif
