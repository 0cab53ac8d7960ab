/* The public collectives: validates their arguments, and chooses the algorithm.
 *
 * Every collective begins with recursive doubling, which compares the arguments of all ranks. Small
 * data travels in that exchange. Large data then goes round a pipelined ring. */
#include "core/collectives/collective.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "base/line.h"
#include "core/collectives/abort_notice.h"
#include "core/collectives/failure.h"
#include "core/collectives/pipeline.h"
#include "core/collectives/recursive_doubling.h"
#include "core/collectives/reduce.h"
#include "core/state/threads/lock.h"

/* ---- Mismatched arguments ---- */

static const char *name_in(const char *const *names, size_t count, size_t index)
{
    return index < count ? names[index] : "something unknown";
}
#define NAME_IN(names, index) name_in(names, sizeof(names) / sizeof *(names), index)

static const char *const kind_names[] = {
    [PPI_BARRIER] = "pp_barrier",     [PPI_QUIESCENCE] = "pp_quiesce or pp_close",
    [PPI_BROADCAST] = "pp_broadcast", [PPI_ALLGATHER] = "pp_allgather",
    [PPI_ALLREDUCE] = "pp_allreduce",
};

static struct ppi_line describe(const struct ppi_collective_args *args)
{
    static const char *const types[] = {"PP_INT64", "PP_UINT64", "PP_DOUBLE"};
    static const char *const ops[] = {"PP_SUM", "PP_MIN", "PP_MAX"};
    struct ppi_line line = {0};
    ppi_line_add(&line, "%s", NAME_IN(kind_names, args->kind));
    if (args->kind == PPI_BROADCAST)
        ppi_line_add(&line, " with root %" PRIu32 " and size %" PRIu64, args->root, args->size);
    else if (args->kind == PPI_ALLGATHER)
        ppi_line_add(&line, " with size %" PRIu64, args->size);
    else if (args->kind == PPI_ALLREDUCE)
        ppi_line_add(&line, " with count %" PRIu64 ", %s and %s", args->size / PPI_VALUE_SIZE,
                     NAME_IN(types, args->type), NAME_IN(ops, args->op));
    return line;
}

static pp_status fail_for_mismatch(const struct ppi_mismatch *mismatch)
{
    const struct ppi_collective_args *args = mismatch->args;
    return ppi_fail(args[0].kind == args[1].kind ? PP_ERR_ARGUMENT : PP_ERR_STATE,
                    "rank %" PRIu32 " called %s, but rank %" PRIu32 " called %s; every rank must "
                    "call the same collectives with the same arguments, in one order",
                    mismatch->ranks[0], describe(&args[0]).text, mismatch->ranks[1],
                    describe(&args[1]).text);
}

/* ---- One collective ---- */

/* `pipeline` is NULL unless one is open. */
static void abort_collective(const struct ppi_collective *collective, struct ppi_pipeline *pipeline)
{
    /* The waits below run callbacks, whose own calls may overwrite the error message. */
    const struct ppi_error error = *ppi_thread_error();
    ppi_send_abort_notices(collective, pipeline && pipeline->received < pipeline->plan.to_receive);
    if (pipeline)
        ppi_pipeline_abandon(pipeline);
    ppi_set_error("%s", error.text);
}

static pp_status run_ring(struct ppi_collective *collective, void *data,
                          struct ppi_mismatch *mismatch)
{
    struct ppi_pipeline pipeline;
    pp_status status = ppi_pipeline_open(&pipeline, collective, data);
    if (status != PP_OK) {
        abort_collective(collective, NULL);
        return status;
    }
    status = ppi_recursive_doubling(collective, NULL, mismatch);
    if (status == PP_OK && !ppi_is_mismatch(mismatch))
        status = ppi_pipeline_run(&pipeline);
    if (status != PP_OK)
        abort_collective(collective, &pipeline);
    ppi_pipeline_close(&pipeline);
    return status;
}

static pp_status run(pp_port *lane, struct ppi_collective_args args, void *data)
{
    assert(lane->collectives.is_in_use);
    if (lane->collectives.has_aborted)
        return ppi_collective_fail_for(lane, lane->collectives.failed_rank);
    struct ppi_collective collective =
        ppi_collective_begin(lane, args.kind == PPI_QUIESCENCE ? ppi_quiescing_function(lane->job)
                                                               : kind_names[args.kind]);
    collective.envelope.args = args;
    /* This rank is to blame, unless a failure names another rank. */
    lane->collectives.failed_rank = lane->job->rank;

    struct ppi_mismatch mismatch = {0};
    pp_status status = lane->first_lost ? ppi_collective_fail_gone(lane->first_lost)
                                        : ppi_collective_check(&collective);
    if (status == PP_OK && ppi_is_segmented(&args, lane->job->size))
        status = run_ring(&collective, data, &mismatch);
    else if (status != PP_OK ||
             (status = ppi_recursive_doubling(&collective, data, &mismatch)) != PP_OK)
        abort_collective(&collective, NULL);
    return status == PP_OK && ppi_is_mismatch(&mismatch) ? fail_for_mismatch(&mismatch) : status;
}

pp_status ppi_collective_enter(pp_port *lane, const char *caller, struct ppi_interrupt interrupt)
{
    if (lane->collectives.is_in_use)
        return ppi_fail(PP_ERR_STATE,
                        "%s: another thread is in a collective on this lane; call one at a time, "
                        "or use a lane each",
                        caller);
    lane->collectives.is_in_use = true;
    lane->collectives.interrupt = interrupt;
    return PP_OK;
}

void ppi_collective_leave(pp_port *lane)
{
    lane->collectives.is_in_use = false;
    lane->collectives.interrupt = (struct ppi_interrupt){0};
}

pp_status ppi_sum(pp_port *lane, uint64_t *values, size_t count)
{
    const struct ppi_collective_args args = {
        .size = count * sizeof *values, .kind = PPI_QUIESCENCE, .type = PP_UINT64, .op = PP_SUM};
    return run(lane, args, values);
}

void ppi_abort_sum(pp_port *lane, int lost)
{
    if (lane->collectives.has_aborted)
        return;
    const struct ppi_collective collective =
        ppi_collective_begin(lane, ppi_quiescing_function(lane->job));
    lane->collectives.failed_rank = lost;
    abort_collective(&collective, NULL);
}

/* ---- The program's calls ---- */

static pp_status lock_and_run(pp_port *lane, struct ppi_collective_args args, void *data)
{
    ppi_lock(lane);
    pp_status status =
        ppi_collective_enter(lane, kind_names[args.kind], ppi_interrupt_watch(&lane->interrupts));
    if (status == PP_OK) {
        status = run(lane, args, data);
        ppi_collective_leave(lane);
    }
    return ppi_unlock_with(lane, status);
}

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

pp_status pp_barrier(pp_port *port)
{
    pp_status status = ppi_require_may_block(port, __func__);
    return status == PP_OK
               ? lock_and_run(port, (struct ppi_collective_args){.kind = PPI_BARRIER}, NULL)
               : status;
}

pp_status pp_broadcast(pp_port *port, int root, void *data, size_t size)
{
    pp_status status = ppi_require_may_block(port, __func__);
    if (status == PP_OK)
        status = check_memory(__func__, "data", data, 1, size);
    if (status != PP_OK)
        return status;
    if (root < 0 || root >= port->job->size)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_broadcast: there is no rank %d to be the root; the job's ranks are 0 "
                        "to %d",
                        root, port->job->size - 1);
    return lock_and_run(
        port, (struct ppi_collective_args){size, (uint32_t)root, .kind = PPI_BROADCAST}, data);
}

pp_status pp_allgather(pp_port *port, const void *mine, void *everyones, size_t size)
{
    pp_status status = ppi_require_may_block(port, __func__);
    if (status == PP_OK)
        status = check_memory(__func__, "mine", mine, 1, size);
    if (status == PP_OK)
        status = check_memory(__func__, "everyones", everyones, (size_t)port->job->size, size);
    if (status != PP_OK)
        return status;
    if (size > 0)
        memmove((uint8_t *)everyones + (size_t)port->job->rank * size, mine, size);
    return lock_and_run(port, (struct ppi_collective_args){size, .kind = PPI_ALLGATHER}, everyones);
}

pp_status pp_allreduce(pp_port *port, void *values, size_t count, pp_type type, pp_reduce_op op)
{
    pp_status status = ppi_require_may_block(port, __func__);
    if (status == PP_OK)
        status = check_memory(__func__, "values", values, count, PPI_VALUE_SIZE);
    if (status != PP_OK)
        return status;
    if ((unsigned)type > PP_DOUBLE)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_allreduce: there is no type %d; use PP_INT64, PP_UINT64 or PP_DOUBLE",
                        (int)type);
    if ((unsigned)op > PP_MAX)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_allreduce: there is no op %d; use PP_SUM, PP_MIN or PP_MAX", (int)op);
    const struct ppi_collective_args args = {count * PPI_VALUE_SIZE, .kind = PPI_ALLREDUCE,
                                             .type = (uint8_t)type, .op = (uint8_t)op};
    return lock_and_run(port, args, values);
}
