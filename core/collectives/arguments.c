/* Checks one member's arguments to a collective, and words the error when two members' differ. */
#include "core/collectives/arguments.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/line.h"
#include "core/collectives/reduce.h"

static const char *const kind_names[] = {[PPI_BARRIER] = "barrier",
                                         [PPI_QUIESCENCE] = "quiesce or pp_close",
                                         [PPI_BROADCAST] = "broadcast",
                                         [PPI_ALLGATHER] = "allgather",
                                         [PPI_ALLREDUCE] = "allreduce",
                                         [PPI_REDUCE] = "reduce",
                                         [PPI_REDUCE_SCATTER] = "reduce_scatter",
                                         [PPI_ALLTOALL] = "alltoall"};
static const char *const type_names[PPI_TYPE_COUNT] = {
    "PP_INT64",    "PP_UINT64", "PP_DOUBLE", "PP_FLOAT", "PP_FLOAT16",
    "PP_BFLOAT16", "PP_INT32",  "PP_UINT32", "PP_INT8",  "PP_UINT8"};
static const char *const op_names[PPI_OP_COUNT] = {
    "PP_SUM", "PP_MIN", "PP_MAX", "PP_PRODUCT", "PP_BIT_AND", "PP_BIT_OR", "PP_BIT_XOR"};

/* ---- One member's arguments ---- */

/* Checks that `data` can be an array of `count` elements of `size` bytes. */
static pp_status check_memory(const char *caller, const char *name, const void *data, size_t count,
                              size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: no memory is as large as %s would be: %zu times %zu",
                        caller, name, count, size);
    if (!data && total > 0)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: %s is NULL, but its size is %zu", caller, name,
                        total);
    return PP_OK;
}

static pp_status check_reduction(const pp_group *group, const struct ppi_collective_call *call)
{
    const char *caller = call->caller;
    if ((unsigned)call->type >= PPI_TYPE_COUNT)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: there is no type %d; use a pp_type, such as PP_FLOAT",
                        caller, (int)call->type);
    if ((unsigned)call->op >= PPI_OP_COUNT)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "%s: there is no op %d; use a pp_reduce_op, such as PP_SUM", caller,
                        (int)call->op);
    if (call->op >= PP_BIT_AND && ppi_type_is_floating(call->type))
        return ppi_fail(PP_ERR_ARGUMENT, "%s: %s takes integers, and not %s", caller,
                        op_names[call->op], type_names[call->type]);
    const size_t size = ppi_type_size(call->type);
    const size_t shares = call->kind == PPI_REDUCE_SCATTER ? (size_t)group->size : 1;
    const pp_status status = check_memory(caller, ppi_is_world(group) ? "values" : "mine",
                                          call->mine, call->count, shares * size);
    return status != PP_OK || (call->kind == PPI_REDUCE && call->root != group->index)
               ? status
               : check_memory(caller, "result", call->result, call->count, size);
}

static pp_status check_chunks(const pp_group *group, const struct ppi_collective_call *call)
{
    if (!call->out || !call->in)
        return ppi_fail(PP_ERR_ARGUMENT, "%s needs two arrays, with a chunk for each member",
                        call->caller);
    pp_status status = PP_OK;
    for (int i = 0; i < 2 * group->size && status == PP_OK; i++) {
        const pp_chunk chunk = (i % 2 ? call->in : call->out)[i / 2];
        status = check_memory(call->caller, i % 2 ? "a chunk of `in`" : "a chunk of `out`",
                              chunk.data, 1, chunk.size);
    }
    const size_t sent = call->out[group->index].size, received = call->in[group->index].size;
    if (status == PP_OK && sent != received)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: this member sends itself %zu bytes, but expects %zu",
                        call->caller, sent, received);
    return status;
}

static pp_status check_buffers(const pp_group *group, const struct ppi_collective_call *call)
{
    if (ppi_is_reduction(call->kind))
        return check_reduction(group, call);
    if (call->kind == PPI_ALLTOALL)
        return check_chunks(group, call);
    const bool gathers = call->kind == PPI_ALLGATHER;
    const pp_status status =
        check_memory(call->caller, gathers ? "mine" : "data", call->mine, 1, call->count);
    return status == PP_OK && gathers ? check_memory(call->caller, "everyones", call->result,
                                                     (size_t)group->size, call->count)
                                      : status;
}

pp_status ppi_arguments_check(const pp_group *group, const struct ppi_collective_call *call,
                              struct ppi_collective_args *args)
{
    const pp_status status = check_buffers(group, call);
    if (status != PP_OK)
        return status;
    if (call->root < 0 || call->root >= group->size)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: there is no %s %d to be the root; they are 0 to %d",
                        call->caller, ppi_is_world(group) ? "rank" : "member", call->root,
                        group->size - 1);
    const size_t size = ppi_is_reduction(call->kind) ? ppi_type_size(call->type) : 1;
    *args =
        (struct ppi_collective_args){call->count * size, (uint32_t)call->root, (uint16_t)call->kind,
                                     (uint8_t)call->type, (uint8_t)call->op};
    return PP_OK;
}

/* ---- Two members' arguments ---- */

struct ppi_member_name ppi_member_name(const pp_group *group, uint32_t index)
{
    struct ppi_member_name name = {"an unknown member"};
    if (index < (uint32_t)group->size) {
        const int number = ppi_member_number(group, (int)index);
        snprintf(name.text, sizeof name.text, "%s %d",
                 number < group->lane->job->size ? "rank" : "peer", number);
    }
    return name;
}

static const char *name_in(const char *const *names, size_t count, size_t index)
{
    return index < count ? names[index] : "unknown";
}
#define NAME_IN(names, index) name_in(names, sizeof(names) / sizeof *(names), index)

static struct ppi_line describe(const pp_group *group, const struct ppi_collective_args *args)
{
    struct ppi_line line = {0};
    ppi_line_add(&line, "%s%s", ppi_is_world(group) ? "pp_" : "pp_post_",
                 NAME_IN(kind_names, args->kind));
    if (args->kind == PPI_BROADCAST)
        ppi_line_add(&line, " with root %" PRIu32 " and size %" PRIu64, args->root, args->size);
    else if (args->kind == PPI_ALLGATHER)
        ppi_line_add(&line, " with size %" PRIu64, args->size);
    if (args->kind == PPI_QUIESCENCE || !ppi_is_reduction(args->kind) ||
        args->type >= PPI_TYPE_COUNT)
        return line;
    ppi_line_add(&line, " with");
    if (args->kind == PPI_REDUCE)
        ppi_line_add(&line, " root %" PRIu32 ",", args->root);
    ppi_line_add(&line, " count %" PRIu64 ", %s and %s", args->size / ppi_type_size(args->type),
                 type_names[args->type], NAME_IN(op_names, args->op));
    return line;
}

pp_status ppi_fail_for_mismatch(const pp_group *group, const struct ppi_mismatch *mismatch)
{
    const struct ppi_collective_args *args = mismatch->args;
    const struct ppi_member_name first = ppi_member_name(group, mismatch->members[0]),
                                 second = ppi_member_name(group, mismatch->members[1]);
    if (args[0].kind == PPI_ALLTOALL && args[1].kind == PPI_ALLTOALL)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "in pp_post_alltoall, %s sends %" PRIu64 " bytes to %s, which expects "
                        "%" PRIu64,
                        first.text, args[0].size, second.text, args[1].size);
    return ppi_fail(args[0].kind == args[1].kind ? PP_ERR_ARGUMENT : PP_ERR_STATE,
                    "%s called %s, but %s called %s; every %s must call the same collectives with "
                    "the same arguments, in one order",
                    first.text, describe(group, &args[0]).text, second.text,
                    describe(group, &args[1]).text, ppi_is_world(group) ? "rank" : "member");
}
