/* Recursive doubling: in each round two ranges of members exchange their data, and merge into one
 * range.
 *
 * The pattern of messages depends only on the number of members. Members that call different
 * collectives therefore still meet and can compare their arguments, and none finishes before all
 * have begun. */
#include "core/collectives/recursive_doubling.h"

#include "base/long_copy.h"
#include "core/collectives/message.h"
#include "core/collectives/reduce.h"

/* The algorithm needs a power of two of participants, so the members are folded onto virtual ranks,
 * as in MPICH. Each of the first `pairs` virtual ranks stands for two members, and the even member
 * of the two is the leader, which takes part for both. */
struct folding {
    int rounds, pairs;
    int vrank; /* This member's virtual rank. */
};

static struct folding folding_of(const pp_group *group)
{
    const int rounds = 31 - __builtin_clz((unsigned)group->size);
    const int pairs = group->size - (1 << rounds);
    return (struct folding){rounds, pairs,
                            group->index < 2 * pairs ? group->index / 2 : group->index - pairs};
}

static int leader_of(const struct folding *folding, int vrank)
{
    return vrank + (vrank < folding->pairs ? vrank : folding->pairs);
}

/* The members from `first` up to, but not including, `end`. */
struct range {
    int first, end;
};

/* The members in the aligned block of `count` virtual ranks that contains `vrank`. */
static struct range range_around(const struct folding *folding, int vrank, int count)
{
    const int first = vrank & -count;
    return (struct range){leader_of(folding, first), leader_of(folding, first + count)};
}

/* This member sends the data of `ours`, and then receives the data of `theirs`. Either range may be
 * empty, for no message. After the last step, both are. */
struct step {
    int partner;
    struct range ours, theirs;
};

static PPI_IN_LINE struct step step_at(const pp_group *group, int number)
{
    const struct folding folding = folding_of(group);
    if (folding.vrank < folding.pairs) {
        const int odd = group->index | 1;
        const struct range follower = {odd, odd + 1}, everyone = {0, group->size};
        if (group->index == odd)
            return number == 0 ? (struct step){odd - 1, follower, everyone} : (struct step){0};
        if (number == 0)
            return (struct step){odd, .theirs = follower};
        if (--number == folding.rounds)
            return (struct step){odd, .ours = everyone};
    }
    if (number >= folding.rounds)
        return (struct step){0};
    const int distance = 1 << number, opposite = folding.vrank ^ distance;
    return (struct step){leader_of(&folding, opposite),
                         range_around(&folding, folding.vrank, distance),
                         range_around(&folding, opposite, distance)};
}

bool ppi_doubling_visit_partners(pp_group *group, ppi_member_visitor visit)
{
    bool all = true;
    struct step step;
    for (int number = 0; (step = step_at(group, number)).theirs.end > 0; number++)
        all &= visit(group, step.partner);
    return all;
}

/* The part of the data that a range has, and must send to the member `receiver`. */
struct span {
    size_t offset, size;
};

static struct span span_of(const struct ppi_collective *operation, struct range range, int receiver)
{
    const struct ppi_doubling *doubling = &operation->doubling;
    const int root = (int)operation->envelope.args.root;
    if (doubling->kind == PPI_FROM_ROOT &&
        (root < range.first || root >= range.end || root == receiver))
        return (struct span){0};
    if (doubling->kind != PPI_GATHERED)
        return (struct span){0, doubling->size};
    return (struct span){(size_t)range.first * doubling->size,
                         (size_t)(range.end - range.first) * doubling->size};
}

/* Once a mismatch is known, the mismatch travels instead of the data. */
static bool send_data(struct ppi_collective *operation, struct ppi_peer *peer,
                      const struct step *step)
{
    const struct ppi_doubling *doubling = &operation->doubling;
    const struct span span = span_of(operation, step->ours, step->partner);
    pp_chunk data = {span.size > 0 ? doubling->source + span.offset : NULL, span.size};
    operation->envelope.kind = PPI_MESSAGE_ROUND;
    if (PPI_UNLIKELY(ppi_is_mismatch(&operation->mismatch))) {
        operation->envelope.kind = PPI_MESSAGE_MISMATCH;
        data = (pp_chunk){&operation->mismatch, sizeof operation->mismatch};
    }
    ppi_count(peer->lane, PPI_COLLECTIVE_BYTES, doubling->is_internal ? 0 : data.size);
    return operation->has_flows && doubling->step == 0
               ? ppi_collective_send_ahead(peer, &operation->envelope, data)
               : ppi_collective_send(peer, &operation->envelope, NULL, data);
}

/* Merges a partner's message into the data, or records a mismatch. Returns false if the message is
 * invalid. */
static bool merge(struct ppi_collective *operation, const struct ppi_collective_message *message,
                  const struct step *step)
{
    const pp_group *group = operation->group;
    struct ppi_doubling *doubling = &operation->doubling;
    const struct ppi_collective_args *args = &operation->envelope.args;
    if (PPI_UNLIKELY(message->envelope.kind == PPI_MESSAGE_MISMATCH)) {
        if (message->data.size == sizeof operation->mismatch)
            memcpy(&operation->mismatch, message->data.data, message->data.size);
        return ppi_is_mismatch(&operation->mismatch);
    }
    if (PPI_UNLIKELY(memcmp(&message->envelope.args, args, sizeof *args) != 0)) {
        operation->mismatch = (struct ppi_mismatch){
            {(uint32_t)group->index, (uint32_t)step->partner}, {*args, message->envelope.args}};
        return true;
    }
    const struct span span = span_of(operation, step->theirs, group->index);
    if (message->data.size != span.size || span.size == 0)
        return message->data.size == span.size;
    if (doubling->kind == PPI_REDUCED && step->theirs.end - step->theirs.first < group->size)
        ppi_reduce(doubling->type, doubling->op, doubling->data, doubling->source,
                   message->data.data, span.size);
    else
        ppi_copy_long(doubling->data + span.offset, message->data.data, span.size);
    doubling->source = doubling->data;
    return true;
}

/* Members that disagree on an earlier collective may disagree on which one gathers the layout. That
 * earlier mismatch is about to fail this operation too. */
static bool may_follow_a_mismatch(const struct ppi_collective *operation)
{
    return operation->has_flows && operation != ppi_list_first(&operation->group->operations);
}

bool ppi_doubling_take(struct ppi_collective *operation,
                       const struct ppi_collective_message *message)
{
    const pp_group *group = operation->group;
    struct ppi_doubling *doubling = &operation->doubling;
    if (message->envelope.kind > PPI_MESSAGE_MISMATCH || !doubling->has_sent ||
        message->source != ppi_member_number(group, doubling->awaited))
        return false;
    const struct step step = step_at(group, doubling->step);
    if (ppi_is_mismatch(&operation->mismatch) || merge(operation, message, &step)) {
        doubling->step++;
        doubling->has_sent = false;
    } else if (!may_follow_a_mismatch(operation) && ppi_peer_find(group->lane, message->source)) {
        ppi_collective_reject(ppi_peer_find(group->lane, message->source));
    }
    return true;
}

/* A member that will never post this collective, or that lists the group in another order, can say
 * so only in answer to a message. A member that skips recursive doubling needs a message to begin
 * it. None of this happens in a blocking collective, which is the whole job's. */
static bool send_probe(struct ppi_collective *operation, struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_collective_message, message, &operation->unread)
        if (message->source == peer->rank && !message->segment.is_dense)
            return true;
    operation->envelope.kind = PPI_MESSAGE_PROBE;
    return operation->is_blocking ||
           ppi_collective_send(peer, &operation->envelope, NULL, (pp_chunk){0});
}

static pp_status begin_step(struct ppi_collective *operation)
{
    struct ppi_doubling *doubling = &operation->doubling;
    const struct step step = step_at(operation->group, doubling->step);
    const bool sends = step.ours.end > 0, receives = step.theirs.end > 0;
    doubling->is_done = !sends && !receives;
    if (doubling->is_done)
        return PP_OK;
    doubling->awaited = step.partner;
    struct ppi_peer *peer;
    const pp_status status = ppi_member_reach(operation->group, step.partner, &peer);
    /* A member that is lost may have sent its message first. */
    if (status == PP_ERR_MEMORY || (status != PP_OK && sends))
        return status;
    if (status == PP_OK &&
        !(sends ? send_data(operation, peer, &step) : send_probe(operation, peer)))
        return PP_ERR_MEMORY;
    doubling->has_sent = receives;
    doubling->step += !receives;
    return PP_OK;
}

static bool take_unread(struct ppi_collective *operation)
{
    PPI_EACH (struct ppi_collective_message, message, &operation->unread)
        if (ppi_doubling_take(operation, message)) {
            ppi_collective_message_free(operation->group->lane, message);
            return true;
        }
    return false;
}

pp_status ppi_doubling_advance(struct ppi_collective *operation)
{
    const struct ppi_doubling *doubling = &operation->doubling;
    pp_status status = PP_OK;
    while (status == PP_OK && !doubling->is_done)
        if (!doubling->has_sent)
            status = begin_step(operation);
        else if (!take_unread(operation))
            break;
    return status;
}
