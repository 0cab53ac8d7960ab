/* The collectives: their checks, and their way through the butterfly and the pipeline. */
#include "core/collectives/collective.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/error.h"
#include "core/collectives/abort_notice.h"
#include "core/collectives/failure.h"
#include "core/collectives/pipeline.h"
#include "core/collectives/recursive_doubling.h"
#include "core/collectives/reduce.h"
#include "core/state/threads/lock.h"

/* ---- Ranks that disagree ---- */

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

struct description {
    char text[128];
};

static struct description describe(const struct ppi_terms *terms)
{
    static const char *const types[] = {"PP_INT64", "PP_UINT64", "PP_DOUBLE"};
    static const char *const ops[] = {"PP_SUM", "PP_MIN", "PP_MAX"};
    struct description description;
    char *text = description.text;
    const size_t room = sizeof description.text;
    const char *name = NAME_IN(kind_names, terms->kind);
    if (terms->kind == PPI_BROADCAST)
        snprintf(text, room, "%s with root %" PRIu32 " and size %" PRIu64, name, terms->root,
                 terms->size);
    else if (terms->kind == PPI_ALLGATHER)
        snprintf(text, room, "%s with size %" PRIu64, name, terms->size);
    else if (terms->kind == PPI_ALLREDUCE)
        snprintf(text, room, "%s with count %" PRIu64 ", %s and %s", name,
                 terms->size / PPI_VALUE_SIZE, NAME_IN(types, terms->type),
                 NAME_IN(ops, terms->op));
    else
        snprintf(text, room, "%s", name);
    return description;
}

static pp_status fail_for_dissent(const struct ppi_dissent *dissent)
{
    const struct ppi_terms *terms = dissent->terms;
    return ppi_fail(terms[0].kind == terms[1].kind ? PP_ERR_ARGUMENT : PP_ERR_STATE,
                    "rank %" PRIu32 " called %s, but rank %" PRIu32 " called %s; every rank must "
                    "call the same collectives with the same arguments, in one order",
                    dissent->ranks[0], describe(&terms[0]).text, dissent->ranks[1],
                    describe(&terms[1]).text);
}

/* ---- One collective ---- */

/* `pipeline` is NULL unless one is open. */
static void give_up(const struct ppi_mailing *mailing, struct ppi_pipeline *pipeline)
{
    struct ppi_error sentence;
    ppi_save_error(&sentence);
    ppi_give_notice(mailing, pipeline && pipeline->received < pipeline->plan.to_receive);
    if (pipeline)
        ppi_pipeline_abandon(pipeline);
    ppi_restore_error(&sentence);
}

static pp_status run_small(struct ppi_mailing *mailing, void *data, struct ppi_dissent *dissent)
{
    pp_status status = ppi_butterfly(mailing, data, dissent);
    if (status != PP_OK)
        give_up(mailing, NULL);
    return status;
}

static pp_status run_large(struct ppi_mailing *mailing, void *data, struct ppi_dissent *dissent)
{
    struct ppi_pipeline pipeline;
    pp_status status = ppi_pipeline_open(&pipeline, mailing, data);
    if (status != PP_OK) {
        give_up(mailing, NULL);
        return status;
    }
    status = ppi_butterfly(mailing, NULL, dissent);
    if (status == PP_OK && !ppi_is_dissent(dissent))
        status = ppi_pipeline_run(&pipeline);
    if (status != PP_OK)
        give_up(mailing, &pipeline);
    ppi_pipeline_close(&pipeline);
    return status;
}

static pp_status take_part(pp_port *lane, struct ppi_terms terms, void *data)
{
    struct ppi_mailing mailing = ppi_mail_begin(
        lane, terms.kind == PPI_QUIESCENCE ? ppi_quiescer(lane->job) : kind_names[terms.kind]);
    mailing.envelope.terms = terms;
    /* Until a failure names another. */
    lane->mailbox.culprit = lane->job->rank;

    struct ppi_dissent dissent = {0};
    pp_status status =
        lane->first_lost ? ppi_mail_fail_gone(lane->first_lost) : ppi_mail_check(&mailing);
    if (status != PP_OK)
        give_up(&mailing, NULL);
    else if (ppi_is_segmented(&terms, lane->job->size))
        status = run_large(&mailing, data, &dissent);
    else
        status = run_small(&mailing, data, &dissent);
    return status == PP_OK && ppi_is_dissent(&dissent) ? fail_for_dissent(&dissent) : status;
}

static pp_status run(pp_port *lane, struct ppi_terms terms, void *data)
{
    return lane->mailbox.has_given_up ? ppi_mail_fail_for(lane, lane->mailbox.culprit)
                                      : take_part(lane, terms, data);
}

pp_status ppi_collective_enter(pp_port *lane, const char *caller)
{
    if (lane->mailbox.is_in_use)
        return ppi_fail(PP_ERR_STATE,
                        "%s: another thread is in a collective on this lane; call one at a time, "
                        "or use a lane each",
                        caller);
    lane->mailbox.is_in_use = true;
    return PP_OK;
}

void ppi_collective_leave(pp_port *lane)
{
    lane->mailbox.is_in_use = false;
}

pp_status ppi_sum(pp_port *lane, uint64_t *values, size_t count)
{
    const struct ppi_terms terms = {
        .size = count * sizeof *values, .kind = PPI_QUIESCENCE, .type = PP_UINT64, .op = PP_SUM};
    return run(lane, terms, values);
}

void ppi_abstain(pp_port *lane, int lost)
{
    if (lane->mailbox.has_given_up)
        return;
    const struct ppi_mailing mailing = ppi_mail_begin(lane, ppi_quiescer(lane->job));
    lane->mailbox.culprit = lost;
    give_up(&mailing, NULL);
}

/* ---- The program's calls ---- */

static pp_status lock_and_run(pp_port *lane, struct ppi_terms terms, void *data)
{
    ppi_lock(lane);
    pp_status status = ppi_collective_enter(lane, kind_names[terms.kind]);
    if (status == PP_OK) {
        status = run(lane, terms, data);
        ppi_collective_leave(lane);
    }
    return ppi_unlock_with(lane, status);
}

/* That `data` can be `count` things of `size` bytes. */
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
    return status == PP_OK ? lock_and_run(port, (struct ppi_terms){.kind = PPI_BARRIER}, NULL)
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
    return lock_and_run(port, (struct ppi_terms){size, (uint32_t)root, .kind = PPI_BROADCAST},
                        data);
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
    return lock_and_run(port, (struct ppi_terms){size, .kind = PPI_ALLGATHER}, everyones);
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
    const struct ppi_terms terms = {count * PPI_VALUE_SIZE, .kind = PPI_ALLREDUCE,
                                    .type = (uint8_t)type, .op = (uint8_t)op};
    return lock_and_run(port, terms, values);
}
