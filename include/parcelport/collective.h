/* The blocking collectives of the whole job. group.h has others, which do not block.
 *
 * Every rank calls them on the same lane, in the same order, with the same root, size, type and op.
 * A collective blocks until every rank has called it, and runs handlers meanwhile. Those handlers
 * must not touch the collective's buffers. A buffer may have any size and alignment.
 *
 * If the ranks disagree, every rank gets an error that names two of the ranks. Once a rank is lost,
 * collectives return PP_ERR_PEER_LOST. The manual's collectives.md says what holds after each
 * failure. */
#ifndef PARCELPORT_COLLECTIVE_H
#define PARCELPORT_COLLECTIVE_H

#include "port.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Returns once every rank has called it on this lane. Earlier parcels may still be under way. */
PP_API pp_status pp_barrier(pp_port *port);

/* Returns once every parcel and transfer of the job is complete, including those that callbacks
 * start meanwhile. It makes progress on all lanes. While it runs, other threads may send only from
 * callbacks. It does not wait for work that a handler has kept or passed to another thread.
 *
 * PP_ERR_ACCESS means that one of this rank's accesses with no `done` has failed since the last
 * pp_quiesce. PP_ERR_LIMIT means that a parcel with no `done` was too large for its receiver. The
 * job is quiescent in both cases. */
PP_API pp_status pp_quiesce(pp_port *port);

/* Copies `size` bytes from the root's `data` to `data` on every other rank. The root's buffer is
 * only read. */
PP_API pp_status pp_broadcast(pp_port *port, int root, void *data, size_t size);

/* Fills `everyones` with each rank's `mine`, in rank order. `everyones` holds pp_size times `size`
 * bytes. `mine` may lie anywhere inside `everyones`. */
PP_API pp_status pp_allgather(pp_port *port, const void *mine, void *everyones, size_t size);

/* PP_FLOAT16 is IEEE 754's binary16, and PP_BFLOAT16 is the upper half of a float. */
typedef enum pp_type {
    PP_INT64,
    PP_UINT64,
    PP_DOUBLE,
    PP_FLOAT,
    PP_FLOAT16,
    PP_BFLOAT16,
    PP_INT32,
    PP_UINT32,
    PP_INT8,
    PP_UINT8
} pp_type;
/* The last three take only integers. */
typedef enum pp_reduce_op {
    PP_SUM,
    PP_MIN,
    PP_MAX,
    PP_PRODUCT,
    PP_BIT_AND,
    PP_BIT_OR,
    PP_BIT_XOR
} pp_reduce_op;

/* Replaces each of `count` values with its reduction over all ranks.
 *
 * Every rank gets the same bits. Floating-point values are combined in an order that depends only
 * on `count`, the type and the number of ranks. So every run gets the same bits too, on any
 * provider, if all ranks use the same rounding. A NaN on any rank gives NaN, with any op. -0.0 is
 * less than 0.0. Sums and products of integers wrap around. Each step on a 16-bit type is computed
 * in float, and rounded to nearest. */
PP_API pp_status pp_allreduce(pp_port *port, void *values, size_t count, pp_type type,
                              pp_reduce_op op);

#ifdef __cplusplus
}
#endif
#endif
