/* Collectives. Every rank calls them on the same lane, in one order, with the same root, size, type
 * and op. They block until every rank has called, and run handlers meanwhile, which must leave the
 * collective's memory alone. That memory may have any size and alignment.
 *
 * If ranks disagree, all of them get an error that names two. Once a rank is lost, collectives give
 * PP_ERR_PEER_LOST. The manual's collectives.md says what holds after each failure. */
#ifndef PARCELPORT_COLLECTIVE_H
#define PARCELPORT_COLLECTIVE_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns once every rank has called it on this lane. Earlier parcels may still be under way. */
PP_API pp_status pp_barrier(pp_port *port);

/* Returns once every parcel and transfer so far, and every one that their callbacks caused, is
 * done. It drives all lanes, and meanwhile other threads send only from callbacks. It does not
 * wait for work that a handler kept or passed to another thread.
 *
 * PP_ERR_ACCESS says that an access of this rank's with no `done` has failed since the last call,
 * and PP_ERR_LIMIT that such a parcel was too large for its receiver. All is done even then. */
PP_API pp_status pp_quiesce(pp_port *port);

/* Copies the root's `size` bytes to `data` on every other rank. The root's are only read. */
PP_API pp_status pp_broadcast(pp_port *port, int root, void *data, size_t size);

/* Fills `everyones`, which holds pp_size times `size` bytes, with each rank's `mine` in the order
 * of the ranks. `mine` may lie anywhere inside it. */
PP_API pp_status pp_allgather(pp_port *port, const void *mine, void *everyones, size_t size);

/* int64_t, uint64_t and double. */
typedef enum pp_type { PP_INT64, PP_UINT64, PP_DOUBLE } pp_type;
typedef enum pp_reduce_op { PP_SUM, PP_MIN, PP_MAX } pp_reduce_op;

/* Replaces each of `count` values with its sum, minimum or maximum over all ranks.
 *
 * Every rank gets the same bits. Doubles are added in an order that depends only on `count` and the
 * number of ranks, so every run gets them too, on any provider, if all ranks round alike. A NaN on
 * any rank gives NaN, with any op, and -0.0 is less than 0.0. Sums of integers wrap around. */
PP_API pp_status pp_allreduce(pp_port *port, void *values, size_t count, pp_type type,
                              pp_reduce_op op);

#ifdef __cplusplus
}
#endif
#endif
