/* pp_group_shrink: ends the group's collectives, carries the states of consensus.c between the
 * members, and opens the group that they agree on. */
#include <stdlib.h>

#include "core/collectives/consensus.h"
#include "core/collectives/failure.h"
#include "core/collectives/group.h"
#include "core/collectives/message.h"
#include "core/collectives/unexpected.h"
#include "core/state/lost_ranks.h"

/* The failure detector wakes no lane when it learns that a lost rank has ended. */
#define CHECK_INTERVAL (5 * PPI_MILLISECOND)
#define LEAST_PATIENCE PPI_SECOND

struct shrink {
    pp_group *group;
    struct ppi_consensus *consensus;
    struct ppi_interrupt interrupt;
    struct ppi_timer timer;
    bool is_check_due;
    uint32_t version_sent;
};

/* ---- The agreement ---- */

static void read_states(const struct shrink *shrink)
{
    pp_group *group = shrink->group;
    PPI_EACH (struct ppi_collective_message, message, &group->shrink_messages) {
        struct ppi_peer *peer = ppi_peer_find(group->lane, message->source);
        const int sender = ppi_member_find(group, message->source);
        if (message->data.size == 0)
            ppi_consensus_note_departure(shrink->consensus, sender, PPI_HAS_ENDED);
        else if (!ppi_consensus_take(shrink->consensus, sender, message->data) && peer)
            ppi_collective_reject(peer);
        ppi_collective_message_free(group->lane, message);
    }
}

/* No failure detector watches a connected peer. */
static enum ppi_fate fate_of(const pp_port *lane, int number)
{
    const struct ppi_job *job = lane->job;
    if (number >= job->size)
        return PPI_OUT_OF_REACH;
    const bool is_declared = ppi_lost_ranks_has(job->losses.table, PPI_DECLARED_RANKS, number);
    if (ppi_lost_ranks_has_ended(job->losses.table, number) ||
        lane->peers[number]->goodbyes & PPI_GOODBYE_RECEIVED)
        return PPI_HAS_ENDED;
    return is_declared || !job->note_loss ? PPI_OUT_OF_REACH : PPI_FATE_PENDING;
}

static void find_departures(const struct shrink *shrink)
{
    pp_group *group = shrink->group;
    for (int i = 0; i < group->size; i++) {
        struct ppi_peer *peer;
        if (i != group->index && ppi_member_reach(group, i, &peer) == PP_ERR_PEER_LOST &&
            ppi_member_has_departed(group, i))
            ppi_consensus_note_departure(shrink->consensus, i,
                                         fate_of(group->lane, ppi_member_number(group, i)));
    }
}

/* The first state follows an abort notice, which ends the collectives on every member. */
static void send_state(struct shrink *shrink)
{
    pp_group *group = shrink->group;
    const struct ppi_shrink_state *state = ppi_consensus_state(shrink->consensus);
    const pp_chunk data = {state, ppi_consensus_state_size(shrink->consensus)};
    struct ppi_envelope envelope = group->envelope;
    envelope.kind = PPI_MESSAGE_SHRINK;
    for (int i = 0; i < group->size; i++) {
        struct ppi_peer *peer;
        if (i == group->index || ppi_member_reach(group, i, &peer) != PP_OK)
            continue;
        if (shrink->version_sent == 0)
            ppi_group_send_notice(group, peer);
        ppi_notice_send(peer, &envelope, data);
    }
    shrink->version_sent = state->version;
}

static void check_again(pp_port *lane, struct ppi_timer *timer)
{
    (void)lane;
    PPI_OWNER(timer, struct shrink, timer)->is_check_due = true;
}

static bool is_cancelled(const struct shrink *shrink)
{
    return ppi_is_interrupted(shrink->interrupt) || !shrink->group->slot;
}

static bool is_over(void *context)
{
    struct shrink *shrink = context;
    pp_port *lane = shrink->group->lane;
    const struct ppi_shrink_state *state = ppi_consensus_state(shrink->consensus);
    if (is_cancelled(shrink) || shrink->group->has_two_orders) {
        ppi_consensus_quit(shrink->consensus);
    } else if (shrink->is_check_due || !ppi_list_is_empty(&shrink->group->shrink_messages)) {
        const uint64_t now = ppi_now(lane);
        read_states(shrink);
        find_departures(shrink);
        ppi_consensus_advance(shrink->consensus, now);
        shrink->is_check_due = false;
        ppi_timer_set(&lane->timers, &shrink->timer, now + CHECK_INTERVAL);
    }
    if (state->version != shrink->version_sent)
        send_state(shrink);
    return state->has_decided || state->has_quit;
}

static bool has_no_operations(void *group)
{
    return ppi_list_is_empty(&((pp_group *)group)->operations);
}

static void agree(struct shrink *shrink)
{
    pp_group *group = shrink->group;
    pp_port *lane = group->lane;
    const struct ppi_wait_reason reason = {"pp_group_shrink", NULL};
    const struct ppi_abort abort =
        group->has_failed ? group->abort
                          : (struct ppi_abort){PPI_ABORT_SHRINK, .blamed = (uint32_t)group->index};
    ppi_group_fail_all(group, &abort);
    ppi_timer_init(&shrink->timer, check_again);
    ppi_block(lane, reason, is_over, shrink);
    ppi_timer_cancel(&lane->timers, &shrink->timer);
    ppi_block(lane, reason, has_no_operations, group);
}

/* ---- The new group ---- */

static pp_status list_survivors(const struct shrink *shrink, pp_group *survivors)
{
    const pp_group *group = shrink->group;
    if (!ppi_consensus_state(shrink->consensus)->has_decided && group->has_two_orders)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_group_shrink: the members list each other in different orders");
    if (!ppi_consensus_state(shrink->consensus)->has_decided)
        return is_cancelled(shrink)
                   ? ppi_fail(PP_ERR_CANCELED, "pp_group_shrink was interrupted")
                   : ppi_fail(
                         PP_ERR_PEER_LOST,
                         "pp_group_shrink: too few of the %d members have called it and are in "
                         "reach, and the others may be going on beyond a partition",
                         group->size);
    if (!ppi_consensus_includes(shrink->consensus, group->index))
        return ppi_fail(PP_ERR_TIMEOUT, "pp_group_shrink: the other members have gone on without "
                                        "this one, which did not answer within their timeout");
    survivors->size = 0;
    survivors->timeout_ms = group->timeout_ms;
    for (int i = 0; i < group->size; i++) {
        if (i == group->index)
            survivors->index = survivors->size;
        if (ppi_consensus_includes(shrink->consensus, i))
            survivors->peers[survivors->size++] = ppi_member_number(group, i);
    }
    return PP_OK;
}

static struct ppi_consensus *create_consensus(const pp_group *group, uint64_t step, int timeout_ms)
{
    const uint64_t timeout = (uint64_t)timeout_ms * PPI_MILLISECOND;
    return timeout_ms < 0
               ? ppi_consensus_create(group->size, group->index, step, PPI_NEVER, PPI_NEVER)
               : ppi_consensus_create(group->size, group->index, step,
                                      ppi_now(group->lane) + timeout,
                                      ppi_max(timeout, LEAST_PATIENCE));
}

/* All memory is taken first, because the other members count on this one once it has answered. A
 * member that fails may still be in the new group. It then counts as having closed that group, so
 * that the others do not wait for it. */
static pp_status shrink_locked(pp_group *group, uint64_t *step, int timeout_ms,
                               pp_group **survivors)
{
    pp_port *lane = group->lane;
    if (group->shrinking != PPI_NOT_SHRUNK)
        return ppi_fail(PP_ERR_STATE, "pp_group_shrink has been called on this group already");
    struct shrink shrink = {group, create_consensus(group, *step, timeout_ms),
                            ppi_interrupt_watch(&lane->interrupts), .is_check_due = true};
    const uint64_t id = ppi_mix(ppi_mix(0, group->envelope.group), group->envelope.epoch) | 1;
    pp_group *made = shrink.consensus ? ppi_group_create(lane, group->size, true) : NULL;
    struct ppi_group_slot *slot = made ? ppi_slot_get(lane, id) : NULL;
    if (!slot) {
        free(shrink.consensus);
        free(made);
        return ppi_out_of_memory("the agreement on a group's survivors");
    }
    slot->is_reserved = true;
    group->shrinking = PPI_SHRINKING;
    agree(&shrink);
    group->shrinking = PPI_SHRUNK;

    const pp_status status = list_survivors(&shrink, made);
    if (status == PP_OK) {
        *step = ppi_consensus_state(shrink.consensus)->step;
        *survivors = made;
        ppi_group_open(made, slot, 0);
    } else {
        free(made);
        slot->epoch++;
        ppi_unexpected_review(lane, slot);
    }
    free(shrink.consensus);
    ppi_group_free_if_unused(group);
    return status;
}

pp_status pp_group_shrink(pp_group *group, uint64_t *step, int timeout_ms, pp_group **survivors)
{
    if (!group || !step || !survivors)
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_group_shrink needs a group, a step, and a place for the new group");
    *survivors = NULL;
    if (timeout_ms < -1)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_group_shrink: the timeout is %d; use -1 for none",
                        timeout_ms);
    pp_port *lane = group->lane;
    const pp_status status = ppi_require_may_block(lane, "pp_group_shrink");
    if (status != PP_OK)
        return status;
    ppi_lock(lane);
    return ppi_unlock_with(lane, shrink_locked(group, step, timeout_ms, survivors));
}
