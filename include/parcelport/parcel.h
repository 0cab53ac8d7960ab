/* Parcels: handled exactly once, in the order sent from one lane to one rank. */
#ifndef PARCELPORT_PARCEL_H
#define PARCELPORT_PARCEL_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Any size, to any rank, this one included. `data` is free again on return.
 *
 * Outside a callback the parcel takes its place in the order; then the call may block, and runs
 * handlers meanwhile. Inside one it copies to a backlog, and returns PP_ERR_LIMIT past
 * `max_backlog`.
 *
 * Given a link and a credit, the first parcel after a pause leaves at once. The rest of a burst
 * leaves when its frame is full, by the next call that makes progress or flushes, or else after
 * about a millisecond.
 *
 * Credits and a rendezvous need the peer to make progress, or to have progress threads: quiesce
 * before blocking elsewhere, in MPI for instance. */
PP_API pp_status pp_send(pp_port *port, int rank, pp_action action, const void *data, size_t size);

/* A function that takes a pp_done never blocks. Outside a callback it may return PP_AGAIN; inside
 * one it queues. If it returns PP_OK, `call` runs exactly once, on the same lane, even when the
 * peer dies or the port closes. Otherwise it never runs. `call` may be NULL. */
typedef struct pp_done {
    void (*call)(pp_port *port, pp_status status, void *user);
    void *user;
} pp_done;

/* The body and the array are copied. The chunks' bytes are borrowed until `done`, which means that
 * they are free again, not that the parcel was handled. */
PP_API pp_status pp_post(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                         const pp_chunk *chunks, size_t chunk_count, pp_done done);

/* Lets the receiver choose where chunks land. For a parcel with chunks, the placer sees the body
 * and the sizes, and sets each chunks[i].data. It gets the action's `user`, and is a callback.
 *
 * After PP_OK the handler runs exactly once, with a failed status if the transfer broke. After
 * PP_AGAIN the placer is asked again later, unless the sender is lost. Anything else drops the
 * parcel, and a `done` still pending gets PP_ERR_REFUSED. When it is asked, the only earlier
 * parcels that may still be unhandled are those of its own action. */
typedef pp_status (*pp_placer)(pp_port *port, const pp_parcel *parcel, pp_chunk *chunks,
                               void **context, void *user);

/* This and pp_set_unordered cover all lanes. Call them before such a parcel can arrive. */
PP_API pp_status pp_set_placer(pp_port *port, pp_action action, pp_placer placer);

/* Lets parcels of this action overtake, and be overtaken by, transfers still under way. Before
 * pp_start it holds for the whole job; afterwards, for parcels that this rank receives. */
PP_API pp_status pp_set_unordered(pp_port *port, pp_action action);

/* A parcel lives until its handler returns. A kept one lives until pp_release, holds up no
 * traffic, and its large parts are not copied. Placed chunks stay the program's own. Each pp_keep
 * needs its own pp_release, which is safe from any thread and accepts NULL. */
PP_API pp_status pp_keep(pp_port *port, const pp_parcel *parcel, const pp_parcel **kept);
PP_API void pp_release(pp_port *port, const pp_parcel *kept);

#ifdef __cplusplus
}
#endif
#endif
