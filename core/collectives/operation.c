/* The state machine of a collective.
 *
 *   RUNS ---> ENDED
 *     |         ^
 *     +-> FAILS +    once no transfer uses the program's memory
 */
#include "core/collectives/operation.h"

#include "core/collectives/alltoall.h"
#include "core/collectives/arguments.h"
#include "core/collectives/failure.h"
#include "core/collectives/flows.h"
#include "core/collectives/group.h"
#include "core/collectives/message.h"
#include "core/collectives/plan.h"
#include "core/collectives/recursive_doubling.h"
#include "core/collectives/unexpected.h"
#include "core/link/burst.h"

/* How long the transfers of a failed operation get to end by themselves, before their links are
 * closed. */
#define PATIENCE (100 * PPI_MILLISECOND)

/* ---- Finding an operation ---- */

static uint64_t key_of(const pp_group *group, uint32_t sequence)
{
    return group->envelope.group + ((uint64_t)group->envelope.epoch << 32) + sequence;
}

struct ppi_collective *ppi_collective_find(const pp_group *group, uint32_t sequence)
{
    struct ppi_collective *operation = ppi_list_first(&group->operations);
    if (operation && operation->envelope.sequence != sequence)
        operation = ppi_list_item(
            ppi_table_find(&group->lane->collectives.operations, key_of(group, sequence)),
            offsetof(struct ppi_collective, entry));
    return operation && operation->group == group && operation->state == PPI_OPERATION_RUNS
               ? operation
               : NULL;
}

/* ---- Running. These functions return PP_AGAIN if the operation has to wait. ---- */

static pp_status run_doubling(struct ppi_collective *operation, int *blamed)
{
    const pp_status status = ppi_doubling_advance(operation);
    *blamed = operation->doubling.awaited;
    if (status != PP_OK || !operation->doubling.is_done)
        return status == PP_OK ? PP_AGAIN : status;
    if (ppi_is_mismatch(&operation->mismatch))
        return PP_ERR_ARGUMENT;
    if (!operation->has_flows)
        return PP_OK;
    operation->is_moving = true;
    operation->group->lane->collectives.moving++;
    if (!ppi_plan_note_agreement(operation))
        return PP_ERR_MEMORY;
    if (operation->asks_for_layout)
        PPI_EACH (struct ppi_collective, other, &operation->group->operations)
            ppi_collective_schedule(other);
    return PP_OK;
}

static bool reach(pp_group *group, int index)
{
    struct ppi_peer *peer;
    return ppi_member_reach(group, index, &peer) != PP_ERR_MEMORY;
}

static bool take_unread_segments(struct ppi_collective *operation)
{
    bool has_memory = true;
    PPI_EACH (struct ppi_collective_message, message, &operation->unread)
        if (message->envelope.kind == PPI_MESSAGE_SEGMENT &&
            ppi_flows_are_ready_for(operation, message)) {
            has_memory &= ppi_flows_take(operation, message);
            ppi_collective_message_free(operation->group->lane, message);
        }
    return has_memory;
}

static pp_status run_flows(struct ppi_collective *operation, int *blamed)
{
    struct ppi_flows *flows = &operation->flows;
    if (!flows->are_reached) {
        if (!ppi_plan_flows(operation) || !ppi_flows_visit_members(operation, reach))
            return PP_ERR_MEMORY;
        flows->are_reached = flows->all != NULL;
    }
    if (!take_unread_segments(operation))
        return PP_ERR_MEMORY;
    const pp_status status = ppi_flows_send(operation, blamed);
    const bool are_over =
        flows->all && flows->unfinished == 0 && ppi_list_is_empty(&flows->landings);
    return status == PP_OK && !are_over ? PP_AGAIN : status;
}

static pp_status run(struct ppi_collective *operation, int *blamed)
{
    const struct ppi_doubling *doubling = &operation->doubling;
    pp_status status = ppi_is_doubling(operation) ? run_doubling(operation, blamed) : PP_OK;
    if (operation->has_flows && (status == PP_OK || status == PP_AGAIN) &&
        !ppi_is_mismatch(&operation->mismatch)) {
        const pp_status moved = run_flows(operation, blamed);
        status = moved == PP_OK ? status : moved;
    }
    if (status == PP_AGAIN && PPI_UNLIKELY(operation->group->has_departures)) {
        *blamed = ppi_is_doubling(operation) &&
                          ppi_member_has_departed(operation->group, doubling->awaited)
                      ? doubling->awaited
                      : ppi_flows_find_needed(operation, true);
        return *blamed < 0 ? PP_AGAIN : PP_ERR_PEER_LOST;
    }
    if (status != PP_OK)
        return status;
    ppi_plan_end(operation);
    /* A member that finds no wrong size waits for the abort notice of one that does. */
    return ppi_is_mismatch(&operation->mismatch) ? PP_ERR_ARGUMENT
           : operation->compares_sizes           ? PP_AGAIN
                                                 : PP_OK;
}

static void end(struct ppi_collective *operation)
{
    operation->state = PPI_OPERATION_ENDED;
    if (!operation->is_blocking)
        ppi_collective_schedule(operation);
}

static void stop(struct ppi_collective *operation)
{
    pp_port *lane = operation->group->lane;
    if (ppi_flows_stop(operation, operation->is_impatient))
        end(operation);
    else if (!ppi_timer_is_set(&operation->timer))
        ppi_timer_set(&lane->timers, &operation->timer, ppi_now(lane) + PATIENCE);
}

void ppi_collective_advance(struct ppi_collective *operation)
{
    if (operation->state == PPI_OPERATION_RUNS) {
        int blamed = -1;
        const pp_status status =
            operation->status == PP_OK ? run(operation, &blamed) : operation->status;
        if (status == PP_OK)
            end(operation);
        else if (status != PP_AGAIN)
            ppi_collective_fail(operation, status, blamed);
    }
    if (PPI_UNLIKELY(operation->state == PPI_OPERATION_FAILS))
        stop(operation);
}

void ppi_collective_take(struct ppi_collective *operation, struct ppi_peer *peer,
                         const struct ppi_collective_message *message)
{
    if (operation->skips_doubling) {
        ppi_alltoall_check(operation, message);
        if (!operation->skips_doubling)
            ppi_collective_schedule(operation);
    }
    if (message->envelope.kind == PPI_MESSAGE_PROBE)
        return;
    if (message->envelope.kind == PPI_MESSAGE_SEGMENT &&
        ppi_flows_are_ready_for(operation, message)) {
        if (!ppi_flows_take(operation, message))
            operation->status = PP_ERR_MEMORY;
    } else if (!ppi_doubling_take(operation, message)) {
        struct ppi_collective_message *stored = ppi_collective_message_store(peer, message);
        if (stored)
            ppi_list_append(&operation->unread, &stored->node);
        return;
    }
    ppi_collective_advance(operation);
}

/* ---- Ending ---- */

pp_status ppi_collective_release(struct ppi_collective *operation)
{
    assert(operation->state == PPI_OPERATION_ENDED);
    pp_group *group = operation->group;
    pp_port *lane = group->lane;
    ppi_list_remove(&operation->node);
    ppi_list_remove(&operation->step.node);
    if (operation->is_in_table)
        ppi_table_remove(&lane->collectives.operations, &operation->entry);
    if (ppi_timer_is_set(&operation->timer))
        ppi_timer_cancel(&lane->timers, &operation->timer);
    if (!ppi_list_is_empty(&operation->unread))
        ppi_collective_messages_free(lane, &operation->unread);
    if (operation->has_flows) {
        lane->collectives.moving -= operation->is_moving;
        ppi_list_remove(&operation->stalled_node);
        ppi_flows_close(operation);
    }
    if (operation->scratch)
        ppi_pool_give(&lane->pool, operation->scratch, operation->scratch_size);
    const pp_status status = operation->status == PP_OK ? PP_OK : ppi_collective_explain(operation);
    ppi_group_free_if_unused(group);
    return status;
}

static void take_step(pp_port *lane, pp_status unused, void *user)
{
    (void)unused;
    struct ppi_collective *operation = user;
    ppi_collective_advance(operation);
    if (operation->state != PPI_OPERATION_ENDED || operation->is_blocking)
        return;
    const pp_done done = operation->done;
    const pp_status status = ppi_collective_release(operation);
    ppi_pool_give(&lane->pool, operation, sizeof *operation);
    if (done.call)
        ppi_run_done(lane, done, status);
}

static void expire(pp_port *lane, struct ppi_timer *timer)
{
    struct ppi_collective *operation = PPI_OWNER(timer, struct ppi_collective, timer);
    if (operation->state == PPI_OPERATION_FAILS)
        operation->is_impatient = true;
    else if (operation->state == PPI_OPERATION_RUNS)
        ppi_collective_fail_late(operation, ppi_now(lane) >= operation->deadline);
    ppi_collective_schedule(operation);
}

/* ---- Beginning ---- */

pp_status ppi_collective_check(pp_group *group, const struct ppi_collective_call *call,
                               struct ppi_collective_args *args)
{
    const pp_status status = ppi_arguments_check(group, call, args);
    if (status != PP_OK || PPI_LIKELY(!group->has_failed) ||
        ppi_is_before(group->envelope.sequence, group->failed_from))
        return status;
    ppi_group_announce_failure(group);
    return ppi_group_explain(group, call->caller);
}

void ppi_collective_begin(struct ppi_collective *operation, pp_group *group,
                          const struct ppi_collective_call *call,
                          const struct ppi_collective_args *args, const pp_done *done)
{
    pp_port *lane = group->lane;
    ppi_assert_locked(lane);
    *operation = (struct ppi_collective){.group = group,
                                         .caller = call->caller,
                                         .envelope = group->envelope,
                                         .is_blocking = !done,
                                         .done = done ? *done : (pp_done){0},
                                         .mine = call->mine,
                                         .result = call->result,
                                         .step.done = {take_step, operation},
                                         .deadline = PPI_NEVER};
    operation->envelope.args = *args;
    group->envelope.sequence++;
    PPI_INIT_LISTS(&operation->unread, &operation->flows.ready, &operation->flows.landings,
                   &operation->stalled_node, &operation->step.node);
    ppi_timer_init(&operation->timer, expire);
    if (group->timeout_ms >= 0) {
        operation->deadline = ppi_now(lane) + (uint64_t)group->timeout_ms * PPI_MILLISECOND;
        ppi_timer_set(&lane->timers, &operation->timer, operation->deadline);
    }

    const bool is_oldest = ppi_list_is_empty(&group->operations);
    operation->entry.key = key_of(group, operation->envelope.sequence);
    operation->is_in_table =
        !is_oldest && ppi_table_add(&lane->collectives.operations, &operation->entry);
    ppi_list_append(&group->operations, &operation->node);
    ppi_unexpected_claim(operation);
    if (!(is_oldest || operation->is_in_table) || !ppi_plan_begin(operation, call))
        operation->status = PP_ERR_MEMORY;
    ppi_collective_advance(operation);
    if (operation->has_flows)
        ppi_flush_bursts(lane);
}
