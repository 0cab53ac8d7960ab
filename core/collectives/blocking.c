/* The blocking collectives. Each is an operation of the whole job's group, and a wait for its end.
 */
#include "core/collectives/blocking.h"

#include "core/collectives/failure.h"
#include "core/collectives/flows.h"
#include "core/collectives/operation.h"
#include "core/collectives/recursive_doubling.h"
#include "core/link/burst.h"

/* ---- Waiting ---- */

struct wait {
    struct ppi_collective operation;
    int step; /* Of recursive doubling, when the wait for one rank began. */
};

static bool has_ended_or_moved_on(void *context)
{
    struct wait *wait = context;
    struct ppi_collective *operation = &wait->operation;
    if (PPI_UNLIKELY(ppi_collective_is_interrupted(operation->group->lane)) &&
        operation->state == PPI_OPERATION_RUNS)
        ppi_collective_fail(operation, PP_ERR_CANCELED, -1);
    return operation->state == PPI_OPERATION_ENDED || operation->doubling.step != wait->step;
}

static bool has_sent_to(pp_group *world, int rank)
{
    struct ppi_peer *peer = world->lane->peers[rank];
    if (!peer)
        return true;
    if (ppi_open_frame(peer) && ppi_open_frame(peer)->content.has_collective_message)
        ppi_flush_begin(peer);
    return ppi_outbox_is_drained(peer);
}

/* The program may exit as soon as the collective returns. After a failure, the other ranks may have
 * left the library, and would then return no credit. */
static bool has_sent_all(void *context)
{
    const struct ppi_collective *operation = context;
    pp_group *world = operation->group;
    const bool has_sent = ppi_doubling_visit_partners(world, has_sent_to);
    return (ppi_flows_visit_members(operation, has_sent_to) && has_sent) || world->has_failed ||
           ppi_collective_is_interrupted(world->lane);
}

static pp_status run(pp_port *lane, const struct ppi_collective_call *call)
{
    assert(lane->collectives.is_in_use);
    pp_group *world = lane->collectives.world;
    if (PPI_UNLIKELY(lane->first_lost))
        ppi_group_note_departure(world, lane->first_lost->rank);
    struct ppi_collective_args args;
    const pp_status status = ppi_collective_check(world, call, &args);
    if (status != PP_OK)
        return status;
    ppi_flush_bursts(lane);
    struct wait wait;
    struct ppi_collective *operation = &wait.operation;
    ppi_collective_begin(operation, world, call, &args, NULL);
    while (operation->state != PPI_OPERATION_ENDED) {
        const int awaited = ppi_collective_awaited(operation);
        wait.step = operation->doubling.step;
        ppi_block(lane,
                  (struct ppi_wait_reason){call->caller, awaited < 0 ? NULL : lane->peers[awaited]},
                  has_ended_or_moved_on, &wait);
    }
    ppi_block(lane, (struct ppi_wait_reason){call->caller, NULL}, has_sent_all, operation);
    return ppi_collective_release(operation);
}

/* ---- Quiescence ---- */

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
    return run(lane,
               &(struct ppi_collective_call){ppi_quiescing_function(lane->job), PPI_QUIESCENCE, 0,
                                             values, values, count, PP_UINT64, .op = PP_SUM});
}

void ppi_abort_sum(pp_port *lane, int lost)
{
    ppi_group_fail_all(lane->collectives.world,
                       &(struct ppi_abort){PPI_ABORT_LOSS, .blamed = (uint32_t)lost});
}

/* ---- The program's calls ---- */

static pp_status lock_and_run(pp_port *lane, const struct ppi_collective_call *call)
{
    pp_status status = ppi_require_may_block(lane, call->caller);
    if (status != PP_OK)
        return status;
    ppi_lock(lane);
    status = ppi_collective_enter(lane, call->caller, ppi_interrupt_watch(&lane->interrupts));
    if (status == PP_OK) {
        status = run(lane, call);
        ppi_collective_leave(lane);
    }
    return ppi_unlock_with(lane, status);
}

pp_status pp_barrier(pp_port *port)
{
    return lock_and_run(port, &(struct ppi_collective_call){__func__, .kind = PPI_BARRIER});
}

pp_status pp_broadcast(pp_port *port, int root, void *data, size_t size)
{
    return lock_and_run(port, &(struct ppi_collective_call){__func__, PPI_BROADCAST, root, data,
                                                            data, .count = size});
}

pp_status pp_allgather(pp_port *port, const void *mine, void *everyones, size_t size)
{
    return lock_and_run(port, &(struct ppi_collective_call){__func__, PPI_ALLGATHER, 0, mine,
                                                            everyones, .count = size});
}

pp_status pp_allreduce(pp_port *port, void *values, size_t count, pp_type type, pp_reduce_op op)
{
    return lock_and_run(port, &(struct ppi_collective_call){__func__, PPI_ALLREDUCE, 0, values,
                                                            values, count, type, .op = op});
}
