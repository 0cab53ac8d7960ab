/* Records a group's failure, spreads it in abort notices, and words the error.
 *
 * A member sends the notice to its partners in recursive doubling and in its flows. Each of those
 * does the same, so the failure also reaches members that have no link to a lost member. A loss
 * alone sends nothing, or one death would cost a flood of notices for every group that is open. */
#include "core/collectives/failure.h"

#include "core/collectives/arguments.h"
#include "core/collectives/flows.h"
#include "core/collectives/message.h"
#include "core/collectives/recursive_doubling.h"
#include "core/collectives/unexpected.h"
#include "core/link/burst.h"
#include "core/link/peer_loss.h"
#include "core/state/lost_ranks.h"

/* ---- Abort notices ---- */

void ppi_notice_send(struct ppi_peer *peer, const struct ppi_envelope *envelope, pp_chunk data)
{
    if (!ppi_peer_is_active(peer) || peer->goodbyes != PPI_NO_GOODBYE)
        return;
    if (ppi_collective_send(peer, envelope, NULL, data))
        ppi_flush_begin(peer);
    else
        ppi_peer_lose_for_memory(peer);
}

void ppi_abort_notice_send(struct ppi_peer *peer, struct ppi_envelope envelope,
                           const struct ppi_abort *abort)
{
    envelope.kind = PPI_MESSAGE_ABORT;
    ppi_notice_send(peer, &envelope, (pp_chunk){abort, sizeof *abort});
}

void ppi_group_send_notice(const pp_group *group, struct ppi_peer *peer)
{
    struct ppi_envelope envelope = group->envelope;
    envelope.sequence = group->failed_from;
    ppi_abort_notice_send(peer, envelope, &group->abort);
}

static bool notify(pp_group *group, int index)
{
    const uint32_t announcement = group->lane->collectives.announcements;
    struct ppi_peer *peer;
    if (ppi_member_reach(group, index, &peer) == PP_OK &&
        peer->collectives.announcement != announcement) {
        peer->collectives.announcement = announcement;
        ppi_group_send_notice(group, peer);
    }
    return true;
}

/* Once this port has begun to say goodbye, that tells the other members instead. */
void ppi_group_announce_failure(pp_group *group)
{
    if (group->is_failure_announced || group->lane->job->phase != PPI_RUNNING)
        return;
    group->is_failure_announced = true;
    group->lane->collectives.announcements++;
    ppi_doubling_visit_partners(group, notify);
    bool lacks_plan = false;
    PPI_EACH (const struct ppi_collective, operation, &group->operations)
        if (operation->status != PP_OK) {
            ppi_flows_visit_members(operation, notify);
            lacks_plan |= operation->has_flows && !operation->flows.all;
        }
    /* The others may know the layout by now, and any of them may expect a flow from this member. */
    for (int i = 0; lacks_plan && i < group->size; i++)
        if (i != group->index)
            notify(group, i);
}

/* ---- Failing ---- */

static void begin_failing(struct ppi_collective *operation)
{
    operation->state = PPI_OPERATION_FAILS;
    if (operation->status == PP_OK)
        operation->status = PP_ERR_PEER_LOST;
    ppi_timer_cancel(&operation->group->lane->timers, &operation->timer);
    ppi_collective_schedule(operation);
}

static void record(pp_group *group, uint32_t from, const struct ppi_abort *abort)
{
    if (group->has_failed && !ppi_is_before(from, group->failed_from))
        return;
    group->has_failed = true;
    group->is_failure_announced = false;
    group->failed_from = from;
    group->abort = *abort;
    PPI_EACH (struct ppi_collective, operation, &group->operations)
        if (operation->state == PPI_OPERATION_RUNS &&
            !ppi_is_before(operation->envelope.sequence, from))
            begin_failing(operation);
    if (group->slot)
        ppi_unexpected_review(group->lane, group->slot);
}

void ppi_group_fail(pp_group *group, uint32_t from, const struct ppi_abort *abort)
{
    record(group, from, abort);
    ppi_group_announce_failure(group);
}

void ppi_group_fail_all(pp_group *group, const struct ppi_abort *abort)
{
    PPI_EACH (const struct ppi_collective, operation, &group->operations)
        if (operation->state == PPI_OPERATION_RUNS) {
            ppi_group_fail(group, operation->envelope.sequence, abort);
            return;
        }
    ppi_group_fail(group, group->envelope.sequence, abort);
}

void ppi_collective_fail(struct ppi_collective *operation, pp_status status, int blamed)
{
    pp_group *group = operation->group;
    operation->status = status;
    /* Recursive doubling has told every rank of the mismatch, so the job's next collective works.
     */
    if (status == PP_ERR_ARGUMENT && ppi_is_world(group)) {
        group->is_layout_asked_for &= !operation->asks_for_layout;
        begin_failing(operation);
        return;
    }
    const struct ppi_abort abort = {status == PP_ERR_ARGUMENT ? PPI_ABORT_MISMATCH : PPI_ABORT_LOSS,
                                    (uint32_t)(status == PP_ERR_PEER_LOST ? blamed : group->index),
                                    operation->mismatch};
    ppi_group_fail(group, operation->envelope.sequence, &abort);
}

int ppi_collective_awaited(const struct ppi_collective *operation)
{
    return ppi_is_doubling(operation) ? operation->doubling.awaited
                                      : ppi_flows_find_needed(operation, false);
}

/* An operation with no flows yet waits for the layout, which an earlier operation is gathering. */
static uint32_t longest_awaited(const pp_group *group)
{
    PPI_EACH (const struct ppi_collective, operation, &group->operations)
        if (operation->state == PPI_OPERATION_RUNS && ppi_collective_awaited(operation) >= 0)
            return (uint32_t)ppi_collective_awaited(operation);
    return (uint32_t)group->index;
}

void ppi_collective_fail_late(struct ppi_collective *operation, bool has_timed_out)
{
    pp_group *group = operation->group;
    const struct ppi_abort abort =
        has_timed_out ? (struct ppi_abort){PPI_ABORT_TIMEOUT, .blamed = longest_awaited(group)}
                      : group->abort;
    ppi_group_fail(group, operation->envelope.sequence, &abort);
}

void ppi_group_take_notice(pp_group *group, int sender, const struct ppi_collective_message *notice)
{
    struct ppi_abort abort = {.cause = UINT32_MAX};
    if (notice->data.size == sizeof abort)
        memcpy(&abort, notice->data.data, sizeof abort);
    if (abort.blamed == PPI_THE_SENDER)
        abort.blamed = (uint32_t)sender;
    struct ppi_peer *peer = ppi_peer_find(group->lane, notice->source);
    if (abort.cause > PPI_ABORT_MISMATCH || abort.blamed >= (uint32_t)group->size) {
        if (peer)
            ppi_collective_reject(peer);
        return;
    }
    /* This member is late only because it waits for another. */
    if (abort.cause == PPI_ABORT_TIMEOUT && abort.blamed == (uint32_t)group->index)
        abort.blamed = longest_awaited(group);
    ppi_group_fail(group, notice->envelope.sequence, &abort);
}

/* ---- Losses ---- */

void ppi_group_note_departure(pp_group *group, int index)
{
    group->has_departures = true;
    record(group, group->envelope.sequence,
           &(struct ppi_abort){PPI_ABORT_LOSS, .blamed = (uint32_t)index});
}

/* A survivor that has heard of the loss may never post the collective, nor make progress again. */
static void begin_grace(struct ppi_collective *operation)
{
    pp_port *lane = operation->group->lane;
    operation->is_in_grace = true;
    ppi_timer_set(&lane->timers, &operation->timer,
                  ppi_min(operation->deadline, ppi_now(lane) + PPI_COLLECTIVE_GRACE));
}

void ppi_groups_note_departure(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    if (peer->collectives.has_departed || peer != ppi_peer_find(lane, peer->rank))
        return;
    peer->collectives.has_departed = true;
    PPI_EACH (pp_group, group, &lane->collectives.groups) {
        const int index = ppi_member_find(group, peer->rank);
        if (index < 0)
            continue;
        ppi_group_note_departure(group, index);
        /* A member may finish its part of a long collective well before the others, and leave. */
        const bool was_orderly =
            peer->goodbyes & PPI_GOODBYE_RECEIVED || (peer->has_left && !ppi_is_world(group));
        PPI_EACH (struct ppi_collective, operation, &group->operations) {
            ppi_collective_schedule(operation);
            if (!was_orderly && operation->state == PPI_OPERATION_RUNS && !operation->is_in_grace)
                begin_grace(operation);
        }
    }
}

/* ---- Error messages ---- */

static pp_status explain_loss(const pp_group *group, const char *name)
{
    const struct ppi_job *job = group->lane->job;
    const int number = ppi_member_number(group, (int)group->abort.blamed);
    const struct ppi_peer *peer = ppi_peer_find(group->lane, number);
    if (peer && peer->goodbyes & PPI_GOODBYE_RECEIVED && !ppi_peer_is_lost(peer))
        return ppi_fail(PP_ERR_PEER_LOST,
                        "%s closed its port while this rank was in a collective; every rank must "
                        "call the same ones, in one order",
                        name);
    if (peer && !ppi_peer_is_active(peer))
        return ppi_peer_fail(peer);
    if (number < job->size && ppi_is_gone(job, number))
        return ppi_fail(PP_ERR_PEER_LOST, "%s is lost: %s", name,
                        ppi_lost_ranks_reason(job->losses.table, number));
    return ppi_fail(PP_ERR_PEER_LOST,
                    "%s is lost to the collectives: it ended, closed its port, or failed in the "
                    "middle of one",
                    name);
}

pp_status ppi_group_explain(const pp_group *group, const char *caller)
{
    const struct ppi_abort *abort = &group->abort;
    const struct ppi_member_name blamed = ppi_member_name(group, abort->blamed);
    switch (abort->cause) {
    case PPI_ABORT_TIMEOUT:
        return ppi_fail(PP_ERR_TIMEOUT,
                        "%s: a collective of this group ran out of time while it waited for %s",
                        caller, blamed.text);
    case PPI_ABORT_CLOSED:
        return ppi_fail(PP_ERR_PEER_LOST, "%s: %s has closed this group, or is closing its port",
                        caller, blamed.text);
    case PPI_ABORT_SHRINK:
        return ppi_fail(PP_ERR_PEER_LOST, "%s: %s has called pp_group_shrink on this group", caller,
                        blamed.text);
    case PPI_ABORT_STRANGER:
        return ppi_fail(PP_ERR_ARGUMENT,
                        "%s: %s has two connections with one member, and the two members list "
                        "different ones; both must list the same connection",
                        caller, blamed.text);
    case PPI_ABORT_ORDER:
        return ppi_fail(PP_ERR_ARGUMENT,
                        "%s: %s and %s list the group's members in different orders", caller,
                        ppi_member_name(group, abort->mismatch.members[0]).text,
                        ppi_member_name(group, abort->mismatch.members[1]).text);
    case PPI_ABORT_MISMATCH:
        return ppi_fail_for_mismatch(group, &abort->mismatch);
    default:
        return explain_loss(group, blamed.text);
    }
}

pp_status ppi_collective_explain(const struct ppi_collective *operation)
{
    switch (operation->status) {
    case PP_ERR_MEMORY:
        return ppi_out_of_memory("a collective's data");
    case PP_ERR_ARGUMENT:
        return ppi_fail_for_mismatch(operation->group, &operation->mismatch);
    case PP_ERR_CANCELED:
        return ppi_fail(PP_ERR_CANCELED, "%s was %s", operation->caller,
                        operation->is_blocking ? "interrupted"
                                               : "cancelled, because its group was closed");
    default:
        return ppi_group_explain(operation->group, operation->caller);
    }
}
