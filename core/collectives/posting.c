/* The program's calls that post a collective on a group. */
#include "core/collectives/operation.h"

static pp_status post_locked(pp_group *group, const struct ppi_collective_call *call, pp_done done)
{
    if (group->lane->job->is_in_close)
        return ppi_fail(PP_ERR_STATE, "%s: the port is closing", call->caller);
    if (!group->slot || group->shrinking != PPI_NOT_SHRUNK)
        return ppi_fail(PP_ERR_STATE, "%s: the group is closed, or pp_group_shrink has replaced it",
                        call->caller);
    struct ppi_collective_args args;
    const pp_status status = ppi_collective_check(group, call, &args);
    if (status != PP_OK)
        return status;
    struct ppi_collective *operation = ppi_pool_take(&group->lane->pool, sizeof *operation);
    if (!operation)
        return ppi_out_of_memory("a collective");
    ppi_collective_begin(operation, group, call, &args, &done);
    return PP_OK;
}

static pp_status post(pp_group *group, const struct ppi_collective_call *call, pp_done done)
{
    if (!group)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: the group is NULL", call->caller);
    ppi_lock(group->lane);
    return ppi_unlock_with(group->lane, post_locked(group, call, done));
}

pp_status pp_post_barrier(pp_group *group, pp_done done)
{
    return post(group, &(struct ppi_collective_call){__func__, .kind = PPI_BARRIER}, done);
}

pp_status pp_post_broadcast(pp_group *group, int root, void *data, size_t size, pp_done done)
{
    return post(
        group,
        &(struct ppi_collective_call){__func__, PPI_BROADCAST, root, data, data, .count = size},
        done);
}

pp_status pp_post_reduce(pp_group *group, int root, const void *mine, void *result, size_t count,
                         pp_type type, pp_reduce_op op, pp_done done)
{
    return post(group,
                &(struct ppi_collective_call){__func__, PPI_REDUCE, root, mine, result, count, type,
                                              .op = op},
                done);
}

pp_status pp_post_allreduce(pp_group *group, const void *mine, void *result, size_t count,
                            pp_type type, pp_reduce_op op, pp_done done)
{
    return post(group,
                &(struct ppi_collective_call){__func__, PPI_ALLREDUCE, 0, mine, result, count, type,
                                              .op = op},
                done);
}

pp_status pp_post_reduce_scatter(pp_group *group, const void *mine, void *result, size_t count,
                                 pp_type type, pp_reduce_op op, pp_done done)
{
    return post(group,
                &(struct ppi_collective_call){__func__, PPI_REDUCE_SCATTER, 0, mine, result, count,
                                              type, .op = op},
                done);
}

pp_status pp_post_allgather(pp_group *group, const void *mine, void *everyones, size_t size,
                            pp_done done)
{
    return post(
        group,
        &(struct ppi_collective_call){__func__, PPI_ALLGATHER, 0, mine, everyones, .count = size},
        done);
}

pp_status pp_post_alltoall(pp_group *group, const pp_chunk *out, const pp_chunk *in, pp_done done)
{
    return post(group, &(struct ppi_collective_call){__func__, PPI_ALLTOALL, .out = out, .in = in},
                done);
}
