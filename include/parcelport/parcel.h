/* Parcels: messages to an action. Each parcel is handled exactly once. Parcels from one lane to one
 * rank are handled in the order in which they were sent. */
#ifndef PARCELPORT_PARCEL_H
#define PARCELPORT_PARCEL_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Sends a parcel of any size to any rank, including this rank. `data` may be reused on return.
 *
 * Outside a callback, the parcel first takes its place in the order. pp_send may then block, and
 * runs handlers while it blocks. Inside a callback, pp_send copies the parcel to a backlog, and
 * returns PP_ERR_LIMIT if the backlog would exceed `max_backlog`.
 *
 * The first parcel after a pause leaves at once, if there is a link and a credit. The later parcels
 * of a burst leave when their frame is full, in the next call that makes progress or flushes, or
 * else after about a millisecond.
 *
 * Credits and a rendezvous need the peer to make progress, or to have progress threads. So call
 * pp_quiesce before you block outside the library, for example in MPI. */
PP_API pp_status pp_send(pp_port *port, int rank, pp_action action, const void *data, size_t size);

/* A completion callback. A function that takes a pp_done never blocks. Outside a callback, such a
 * function may return PP_AGAIN. Inside a callback, it queues the operation instead.
 *
 * If the function returns PP_OK, `call` runs exactly once, on the same lane, even if the peer dies
 * or the port closes. Otherwise `call` never runs. `call` may be NULL. */
typedef struct pp_done {
    void (*call)(pp_port *port, pp_status status, void *user);
    void *user;
} pp_done;

/* Sends a body and chunks without blocking. The body and the array of chunks are copied. The
 * chunks' bytes are borrowed until `done` runs. `done` means that those bytes may be reused, not
 * that the parcel was handled. */
PP_API pp_status pp_post(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                         const pp_chunk *chunks, size_t chunk_count, pp_done done);

/* A callback that lets the receiver choose where a parcel's chunks land. The placer sees the body
 * and the chunks' sizes, and sets each chunks[i].data. It gets the action's `user`. Its result
 * decides what happens next:
 *
 *   PP_OK      The handler runs exactly once, with a failed status if the transfer broke.
 *   PP_AGAIN   The parcel is deferred. The placer is asked again, unless the sender is lost.
 *   Any other  The parcel is dropped. The sender's `done`, if still pending, gets PP_ERR_REFUSED.
 *
 * `*context` is NULL when the placer is first asked about a parcel. What the placer leaves there
 * reaches the handler, and also the placer itself when it is asked about that parcel again. No
 * callback runs for a deferred parcel that is dropped because its sender is lost.
 *
 * When the placer is asked, the only earlier parcels that may still be unhandled are parcels of the
 * same action. */
typedef pp_status (*pp_placer)(pp_port *port, const pp_parcel *parcel, pp_chunk *chunks,
                               void **context, void *user);

/* pp_set_placer and pp_set_unordered apply to all lanes. Call them before a parcel of the action
 * can arrive. */
PP_API pp_status pp_set_placer(pp_port *port, pp_action action, pp_placer placer);

/* Lets parcels of this action overtake transfers that are still under way, and be overtaken while
 * they are under way themselves. If called before pp_start, this applies to the whole job. If
 * called later, it applies to the parcels that this rank receives. */
PP_API pp_status pp_set_unordered(pp_port *port, pp_action action);

/* A callback that handles a run: `count` consecutive parcels that have the same source, action and
 * size, and are no calls and have no chunks. `first` is the first of them. The bodies of the others
 * follow `first->data`, each `stride` bytes after the last. It gets the action's `user`.
 * pp_keep on `first` keeps only that one parcel. */
typedef void (*pp_run_handler)(pp_port *port, const pp_parcel *first, size_t count, size_t stride,
                               void *user);

/* Lets one call of `handler` take the place of several calls of the action's own handler, which
 * saves a few nanoseconds a parcel. The action's own handler still gets any other parcel, so the
 * two must do the same. Call this before pp_start. */
PP_API pp_status pp_set_run_handler(pp_port *port, pp_action action, pp_run_handler handler);

/* A parcel is valid until its handler returns. pp_keep gives a pointer that is valid until
 * pp_release. A kept parcel holds up no traffic, and its large parts are not copied. Placed chunks
 * still belong to the program. Each pp_keep needs its own pp_release. pp_release is safe from any
 * thread, and accepts NULL. */
PP_API pp_status pp_keep(pp_port *port, const pp_parcel *parcel, const pp_parcel **kept);
PP_API void pp_release(pp_port *port, const pp_parcel *kept);

/* Like pp_register, for an action that has no handler. Its parcels and calls wait in their lane's
 * queue until pp_take, and their arrival is an event for pp_wait. A placer works as for any action.
 *
 * The queue is full at 16 MiB, or at the lane's share of `receive_budget` if that is less. It then
 * holds its senders back, so a thread that must empty a queue should send with pp_post, which never
 * blocks. For pp_quiesce and pp_close, a queued parcel counts as handled. While they run, a full
 * queue holds back only the peers that have connected to this port. */
PP_API pp_status pp_register_queued(pp_port *port, const char *name, pp_action *action);
/* Takes up to `most` parcels from the lane's queue, in order, and returns how many. It makes no
 * progress. Each is a kept parcel: answer it with pp_reply if it is a call, and give it to
 * pp_release. */
PP_API int pp_take(pp_port *port, const pp_parcel **parcels, int most);

#ifdef __cplusplus
}
#endif
#endif
