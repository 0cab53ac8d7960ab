/* Groups, and collectives that do not block.
 *
 * A group is some peers, on one lane, with an order of collectives of their own. Its members may be
 * ranks and connected peers. Only a member's loss fails it. The manual's collectives.md says what
 * holds after each failure. */
#ifndef PARCELPORT_GROUP_H
#define PARCELPORT_GROUP_H

#include "collective.h"
#include "parcel.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct pp_group pp_group;

/* Opens a group on this lane, and sends nothing. Every member opens it on the lane of the same
 * index, and lists the same members in the same order. The list includes the caller, and has the
 * caller's own number for each member. `peers` may be NULL for the job's first `count` ranks.
 *
 * No two groups that are open on a lane have the same tag. Members that give different tags, or
 * different sets of members, have opened different groups, and wait for each other until the
 * timeout. */
PP_API pp_status pp_group_open(pp_port *port, const int *peers, int count, uint64_t tag,
                               pp_group **group);
/* What is still under way ends with PP_ERR_CANCELED, and fails on the other members. Accepts NULL.
 * pp_close closes the groups that are left. */
PP_API void pp_group_close(pp_group *group);

PP_API int pp_group_size(const pp_group *group);
/* This process's place in the list, from 0. */
PP_API int pp_group_index(const pp_group *group);
/* That member's number, or -1 if the group has no such index. */
PP_API int pp_group_peer(const pp_group *group, int index);

/* Limits the time from the posting of each later collective to its end. By default there is no
 * limit. A collective that runs out of time gets PP_ERR_TIMEOUT, and the error names a member that
 * it waited for. Every later collective of the group fails too. */
PP_API void pp_group_set_timeout(pp_group *group, int timeout_ms);

/* Agrees on who is left. Every surviving member calls it, usually after a failure. It blocks, and
 * runs handlers meanwhile. It first ends the group's collectives, on every member.
 *
 * All that succeed get a new group of the same members, in the old order, and the least of those
 * members' `*step`. That holds if more members die meanwhile, though such a member may be in the
 * new group. The new group has the old group's timeout, and needs no tag. The old group can only be
 * closed.
 *
 * Members that have not called by the timeout are left out, and get PP_ERR_TIMEOUT when they call.
 * If the network has split, at most one part succeeds. A part succeeds if all other members are
 * ranks whose processes have ended or members that have closed the group, or if it has more than
 * half of the members, or exactly half with the first member among them. Any other part gets
 * PP_ERR_PEER_LOST. */
PP_API pp_status pp_group_shrink(pp_group *group, uint64_t *step, int timeout_ms,
                                 pp_group **survivors);

/* The functions below post a collective, which advances whenever the lane makes progress. Members
 * post a group's collectives in the same order, and any number may be under way. `root` is an index
 * into the group.
 *
 * Memory is borrowed until `done`. `done` may come before other members have finished, but in a
 * barrier not before all have posted. `result` may be `mine`.
 *
 * Reductions give the same bits on every member, and in every run that spreads the members over
 * hosts in the same way. Their arithmetic is that of pp_allreduce.
 *
 * If members disagree, at least one gets an error that names two of them, none gets PP_OK with a
 * wrong result, and none hangs. */
PP_API pp_status pp_post_barrier(pp_group *group, pp_done done);
PP_API pp_status pp_post_broadcast(pp_group *group, int root, void *data, size_t size,
                                   pp_done done);
/* Only the root's `result` is used. */
PP_API pp_status pp_post_reduce(pp_group *group, int root, const void *mine, void *result,
                                size_t count, pp_type type, pp_reduce_op op, pp_done done);
PP_API pp_status pp_post_allreduce(pp_group *group, const void *mine, void *result, size_t count,
                                   pp_type type, pp_reduce_op op, pp_done done);
/* `mine` has `count` values for each member, and `result` gets this member's. */
PP_API pp_status pp_post_reduce_scatter(pp_group *group, const void *mine, void *result,
                                        size_t count, pp_type type, pp_reduce_op op, pp_done done);
/* `everyones` gets `size` bytes from each member. `mine` may lie anywhere inside `everyones`. */
PP_API pp_status pp_post_allgather(pp_group *group, const void *mine, void *everyones, size_t size,
                                   pp_done done);
/* Takes one chunk for each member in each direction, of any sizes. The arrays are copied. A chunk
 * of `in` must not overlap another chunk. With empty chunks, this is a gather, a scatter, or an
 * allgather of unequal parts. */
PP_API pp_status pp_post_alltoall(pp_group *group, const pp_chunk *out, const pp_chunk *in,
                                  pp_done done);

#ifdef __cplusplus
}
#endif
#endif
