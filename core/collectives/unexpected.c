/* Opening a group sends nothing, so a message may come before its group is open, or after it has
 * closed. The message's epoch tells which. A member that waits for a collective which will never
 * run here gets an abort notice in answer. */
#include "core/collectives/unexpected.h"

#include "core/collectives/failure.h"
#include "core/collectives/group.h"
#include "core/collectives/message.h"
#include "core/link/peer_loss.h"

static bool awaits_answer(const struct ppi_collective_message *message)
{
    return message->envelope.kind <= PPI_MESSAGE_PROBE || message->segment.is_dense;
}

/* A SHRINK message with no state says that its sender will take no part in the shrink. */
static bool is_shrink_state(const struct ppi_collective_message *message)
{
    return message->envelope.kind == PPI_MESSAGE_SHRINK && message->data.size > 0;
}

static void refuse(pp_port *lane, const struct ppi_collective_message *message,
                   enum ppi_abort_cause cause)
{
    struct ppi_peer *peer = ppi_peer_find(lane, message->source);
    if (peer && cause == PPI_ABORT_CLOSED && is_shrink_state(message))
        ppi_notice_send(peer, &message->envelope, (pp_chunk){0});
    else if (peer && awaits_answer(message))
        ppi_abort_notice_send(peer, message->envelope,
                              &(struct ppi_abort){cause, .blamed = PPI_THE_SENDER});
}

static void answer_with_failure(const pp_group *group, const struct ppi_collective_message *message)
{
    struct ppi_peer *peer = ppi_peer_find(group->lane, message->source);
    if (peer && awaits_answer(message))
        ppi_group_send_notice(group, peer);
}

/* The next three functions return whether the message is to be stored. Otherwise they have done all
 * that it calls for. */

static bool may_yet_be_posted(pp_port *lane, const struct ppi_collective_message *message)
{
    const bool may_be = !lane->job->is_in_close || message->envelope.group == 0;
    if (!may_be)
        refuse(lane, message, PPI_ABORT_CLOSED);
    return may_be;
}

static bool sort_in_group(pp_group *group, const struct ppi_collective_message *message)
{
    const struct ppi_envelope *envelope = &message->envelope;
    const int sender = ppi_member_find(group, message->source);
    if (sender < 0) {
        refuse(group->lane, message, PPI_ABORT_STRANGER);
    } else if (envelope->order != group->envelope.order) {
        const struct ppi_mismatch mismatch = {
            .members = {(uint32_t)group->index, (uint32_t)sender}};
        group->has_two_orders = true;
        ppi_group_fail_all(group, &(struct ppi_abort){PPI_ABORT_ORDER, (uint32_t)sender, mismatch});
        answer_with_failure(group, message);
    } else if (envelope->kind == PPI_MESSAGE_ABORT) {
        ppi_group_take_notice(group, sender, message);
    } else if (envelope->kind == PPI_MESSAGE_SHRINK) {
        return group->shrinking != PPI_SHRUNK && !ppi_is_world(group) &&
               may_yet_be_posted(group->lane, message);
    } else if (group->has_failed && !ppi_is_before(envelope->sequence, group->failed_from)) {
        answer_with_failure(group, message);
    } else {
        return !ppi_is_before(envelope->sequence, group->envelope.sequence) &&
               may_yet_be_posted(group->lane, message);
    }
    return false;
}

static bool sort(pp_port *lane, const struct ppi_group_slot *slot,
                 const struct ppi_collective_message *message)
{
    pp_group *group = ppi_slot_group(slot, message->envelope.epoch);
    if (group)
        return sort_in_group(group, message);
    if (!slot || !ppi_is_before(message->envelope.epoch, slot->epoch))
        return may_yet_be_posted(lane, message);
    refuse(lane, message, PPI_ABORT_CLOSED);
    return false;
}

static bool is_later(const struct ppi_envelope *a, const struct ppi_envelope *b)
{
    return ppi_is_before(b->sequence, a->sequence);
}

/* Only members' messages are sorted, because sorting may take long. */
static void add(struct ppi_group_slot *slot, struct ppi_collective_message *message)
{
    pp_group *group = ppi_slot_group(slot, message->envelope.epoch);
    if (!group || message->envelope.kind == PPI_MESSAGE_SHRINK) {
        ppi_list_append(group ? &group->shrink_messages : &slot->early, &message->node);
        return;
    }
    struct ppi_list *previous = slot->unexpected.previous;
    while (previous != &slot->unexpected &&
           is_later(&((struct ppi_collective_message *)previous)->envelope, &message->envelope))
        previous = previous->previous;
    ppi_list_append(previous->next, &message->node);
}

void ppi_unexpected_take(struct ppi_peer *peer, const struct ppi_collective_message *message)
{
    pp_port *lane = peer->lane;
    struct ppi_group_slot *slot = ppi_slot_find(lane, message->envelope.group);
    struct ppi_collective_message *stored =
        sort(lane, slot, message) ? ppi_collective_message_store(peer, message) : NULL;
    if (!stored)
        return;
    if (slot || (slot = ppi_slot_get(lane, message->envelope.group))) {
        add(slot, stored);
        return;
    }
    ppi_collective_message_free(lane, stored);
    ppi_peer_lose_for_memory(peer);
}

void ppi_unexpected_claim(struct ppi_collective *operation)
{
    PPI_EACH (struct ppi_collective_message, message, &operation->group->slot->unexpected) {
        if (is_later(&message->envelope, &operation->envelope))
            return;
        ppi_list_move(&operation->unread, &message->node);
    }
}

/* A message may fail the group, which begins another review of the messages that are back in the
 * slot by then. */
void ppi_unexpected_review(pp_port *lane, struct ppi_group_slot *slot)
{
    struct ppi_list due;
    ppi_list_init(&due);
    ppi_list_splice(&due, &slot->early);
    ppi_list_splice(&due, &slot->unexpected);
    for (struct ppi_collective_message *message; (message = ppi_list_pop(&due));)
        if (sort(lane, slot, message))
            add(slot, message);
        else
            ppi_collective_message_free(lane, message);
}

void ppi_unexpected_review_all(pp_port *lane)
{
    PPI_EACH_BY (struct ppi_group_slot, slot, &lane->collectives.all_slots, node) {
        if (slot->group)
            ppi_list_splice(&slot->unexpected, &slot->group->shrink_messages);
        ppi_unexpected_review(lane, slot);
    }
}

/* No group that lists the peer can be opened any more. */
void ppi_unexpected_forget(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    if (peer->collectives.unexpected_bytes == 0)
        return;
    PPI_EACH_BY (struct ppi_group_slot, slot, &lane->collectives.all_slots, node) {
        PPI_EACH (struct ppi_collective_message, message, &slot->early)
            if (message->source == peer->rank)
                ppi_collective_message_free(lane, message);
        ppi_slot_free_if_unused(lane, slot);
    }
}
