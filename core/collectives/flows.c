/* Cuts flows into segments, and forwards each segment as soon as it has landed.
 *
 * On one host, and in a short flow, a segment is eager and fits one frame. The receiver reduces it
 * where it lies in that frame. Between hosts, the segments of a long flow go by rendezvous, and so
 * use every rail. Those wait until the members agree, which proves that the receiver has a place
 * for them. A receiver is always ready for a planned flow, so no flow holds up another. */
#include "core/collectives/flows.h"

#include "base/long_copy.h"
#include "core/collectives/message.h"
#include "core/collectives/reduce.h"
#include "core/link/outbox.h"
#include "core/link/routes/route.h"
#include "core/parcels/receive/fetch.h"
#include "core/parcels/send/offer.h"

enum {
    /* Each offer costs three more messages, but a member forwards only whole segments. */
    SHORTEST_OFFER = 256 * PPI_KIB,
    LONGEST_OFFER = PPI_MIB,
    PAST_THE_CACHES =
        8 * PPI_MIB, /* A flow this long would only push its own bytes out of the cache. */
    OFFERS_A_FLOW = 4,
    MOST_OFFERS = 32,
    /* What precedes a segment's bytes in its packed payload, rounded up. */
    SEGMENT_FRONT = 2 * PPI_CACHE_LINE,
};

/* A range of a receive that has landed ahead of an earlier range. */
struct landed {
    struct ppi_list node;
    uint64_t offset, size;
};

static struct ppi_pool *pool_of(const struct ppi_collective *operation)
{
    return &operation->group->lane->pool;
}

/* Bytes that are forwarded must stay in the cache. */
static void store(const struct ppi_flow *flow, uint64_t offset, const void *bytes, size_t size)
{
    const bool is_long = flow->size >= PAST_THE_CACHES && !flow->followers;
    (is_long ? ppi_copy_past_caches : ppi_copy_long)(flow->destination + offset, bytes, size);
}

/* ---- Planning ---- */

bool ppi_flows_open(struct ppi_collective *operation, size_t receive_count, size_t other_count)
{
    struct ppi_flows *flows = &operation->flows;
    flows->capacity = receive_count + other_count;
    flows->all = ppi_pool_take(pool_of(operation), flows->capacity * sizeof *flows->all);
    flows->receive_count = flows->count = flows->all ? receive_count : 0;
    for (size_t i = 0; i < flows->count; i++)
        flows->all[i].size = flows->all[i].moved = 0;
    return flows->all != NULL;
}

void ppi_flows_close(struct ppi_collective *operation)
{
    struct ppi_flows *flows = &operation->flows;
    assert(flows->offers == 0 && ppi_list_is_empty(&flows->landings));
    for (struct ppi_flow *flow = flows->all; flows->count > 0; flow++, flows->count--)
        for (struct landed *range; flow->size > 0 && (range = ppi_list_pop(&flow->landed));)
            ppi_pool_give(pool_of(operation), range, sizeof *range);
    ppi_pool_give(pool_of(operation), flows->all, flows->capacity * sizeof *flows->all);
    flows->all = NULL;
    flows->are_reached = false;
    flows->unfinished = 0;
    ppi_list_init(&flows->ready);
}

static struct ppi_flow *add(struct ppi_flow *flow, struct ppi_flow description)
{
    struct ppi_flows *flows = &description.operation->flows;
    assert(flow < flows->all + flows->capacity);
    *flow = description;
    ppi_list_init(&flow->node);
    ppi_list_init(&flow->landed);
    flows->unfinished += flow->size > 0;
    return flow;
}

struct ppi_flow *ppi_flow_add_receive(struct ppi_collective *operation, int member, uint32_t id,
                                      const uint8_t *own, uint8_t *destination, uint64_t size)
{
    return add(&operation->flows.all[id],
               (struct ppi_flow){.operation = operation, member, id, own, destination, size});
}

static void add_outgoing(struct ppi_flow description)
{
    struct ppi_flows *flows = &description.operation->flows;
    if (description.size == 0)
        return;
    struct ppi_flow *flow = add(&flows->all[flows->count++], description);
    if (!flow->after) {
        ppi_list_append(&flows->ready, &flow->node);
        return;
    }
    struct ppi_flow *receive = &flows->all[flow->after->id];
    flow->next_follower = receive->followers;
    receive->followers = flow;
}

void ppi_flow_add_send(struct ppi_collective *operation, int member, uint32_t id,
                       const uint8_t *source, uint64_t size, const struct ppi_flow *after)
{
    add_outgoing(
        (struct ppi_flow){.operation = operation, member, id, source, NULL, size, .after = after});
}

void ppi_flow_add_copy(struct ppi_collective *operation, const uint8_t *source,
                       uint8_t *destination, uint64_t size)
{
    add_outgoing((struct ppi_flow){.operation = operation,
                                   operation->group->index,
                                   0,
                                   source,
                                   destination,
                                   source == destination ? 0 : size});
}

bool ppi_flows_visit_members(const struct ppi_collective *operation, ppi_member_visitor visit)
{
    bool all = true;
    int last = operation->group->index;
    for (size_t i = 0; i < operation->flows.count; i++) {
        const struct ppi_flow *flow = &operation->flows.all[i];
        if (flow->size > 0 && flow->member != last && flow->member != operation->group->index) {
            last = flow->member;
            all &= visit(operation->group, last);
        }
    }
    return all;
}

/* ---- Sending ---- */

static uint64_t bytes_ready(const struct ppi_flow *flow)
{
    return (flow->after ? flow->after->moved : flow->size) - flow->moved;
}

/* A segment that waited in the outbox would be copied once more, and take memory meanwhile. */
static bool has_room(const struct ppi_peer *peer)
{
    return ppi_frame_link(peer) && ppi_outbox_is_drained(peer);
}

void ppi_flows_resume(struct ppi_peer *peer)
{
    if (!has_room(peer) && !ppi_peer_is_lost(peer))
        return;
    peer->collectives.awaits_room = false;
    for (struct ppi_list *node; (node = ppi_list_pop(&peer->lane->collectives.stalled));)
        ppi_collective_schedule(PPI_OWNER(node, struct ppi_collective, stalled_node));
}

/* After a refusal the flow stays unfinished, until the receiver's abort notice tells the reason. */
static void end_offer(pp_port *lane, pp_status status, void *user)
{
    struct ppi_flow *flow = user;
    struct ppi_collective *operation = flow->operation;
    ppi_lock(lane);
    operation->flows.offers--;
    flow->offers -= status == PP_OK;
    operation->flows.unfinished -= flow->offers == 0 && flow->moved == flow->size;
    if (status == PP_ERR_MEMORY && operation->status == PP_OK)
        operation->status = status;
    ppi_collective_schedule(operation);
    ppi_unlock(lane);
}

/* A receiver that reads this member's memory could not be stopped after a failure. An offer waits
 * for recursive doubling, which a dense all-to-all may never do. */
static bool goes_by_rendezvous(const struct ppi_flow *flow, const struct ppi_peer *peer,
                               uint64_t size)
{
    const struct ppi_link *link = ppi_frame_link(peer);
    return size >= peer->rendezvous_threshold && !link->rail->caps.lossless && !link->can_read &&
           !flow->operation->is_dense;
}

/* All of a flow's segments are about equally long. */
static uint64_t segment_size(const struct ppi_flow *flow, const struct ppi_peer *peer)
{
    const uint64_t share =
        flow->operation->group->size > 2 ? flow->size / OFFERS_A_FLOW : flow->size;
    const uint64_t offered =
        ppi_max(ppi_min(share, LONGEST_OFFER), ppi_max(SHORTEST_OFFER, peer->rendezvous_threshold));
    if (goes_by_rendezvous(flow, peer, flow->size))
        return ppi_round_up(flow->size / ppi_max(1, flow->size / offered), PPI_CACHE_LINE);
    const uint64_t most = peer->piece_size - SEGMENT_FRONT;
    return ppi_round_up(flow->size / (flow->size / most + 1) + 1, PPI_CACHE_LINE);
}

/* Returns how many bytes may be sent now, which may be none. */
static uint64_t next_segment(struct ppi_flow *flow, struct ppi_peer *peer)
{
    struct ppi_collective *operation = flow->operation;
    if (!has_room(peer)) {
        peer->collectives.awaits_room = true;
        ppi_list_add_once(&peer->lane->collectives.stalled, &operation->stalled_node);
        return 0;
    }
    const uint64_t whole = ppi_min(segment_size(flow, peer), flow->size - flow->moved);
    const uint64_t size = ppi_min(whole, bytes_ready(flow));
    if (goes_by_rendezvous(flow, peer, flow->size))
        return operation->doubling.is_done && size == whole && flow->offers < OFFERS_A_FLOW &&
                       operation->flows.offers < MOST_OFFERS
                   ? size
                   : 0;
    return operation->doubling.is_done ||
                   operation->flows.early_bytes + size <= PPI_MOST_EARLY_BYTES
               ? size
               : 0;
}

static bool send_segment(struct ppi_flow *flow, struct ppi_peer *peer, uint64_t size)
{
    struct ppi_collective *operation = flow->operation;
    const struct ppi_segment segment = {flow->id, operation->is_dense, flow->size, flow->moved};
    const pp_chunk data = {flow->source + flow->moved, size};
    const bool is_offered = goes_by_rendezvous(flow, peer, size);
    operation->envelope.kind = PPI_MESSAGE_SEGMENT;
    if (!(is_offered ? ppi_collective_offer(peer, &operation->envelope, &segment, data,
                                            (pp_done){end_offer, flow})
                     : ppi_collective_send(peer, &operation->envelope, &segment, data)))
        return false;
    flow->offers += is_offered;
    operation->flows.offers += is_offered;
    operation->flows.early_bytes += size;
    ppi_count(peer->lane, PPI_COLLECTIVE_BYTES, size);
    return true;
}

/* Moves the flow's next segment, and stores its size, which is 0 if the flow has to wait. */
static pp_status move_next(struct ppi_flow *flow, uint64_t *size)
{
    pp_group *group = flow->operation->group;
    if (flow->member == group->index) {
        *size = ppi_min(bytes_ready(flow), PPI_COPY_SLICE);
        store(flow, flow->moved, flow->source + flow->moved, *size);
        return PP_OK;
    }
    struct ppi_peer *peer;
    const pp_status status = ppi_member_reach(group, flow->member, &peer);
    *size = status == PP_OK ? next_segment(flow, peer) : 0;
    return *size == 0 || send_segment(flow, peer, *size) ? status : PP_ERR_MEMORY;
}

pp_status ppi_flows_send(struct ppi_collective *operation, int *member)
{
    struct ppi_flows *flows = &operation->flows;
    uint64_t total = 0;
    PPI_EACH (struct ppi_flow, flow, &flows->ready) {
        *member = flow->member;
        for (uint64_t size = 1; size > 0 && bytes_ready(flow) > 0; total += size) {
            if (total >= PPI_COPY_SLICE) {
                ppi_collective_schedule(operation);
                return PP_OK;
            }
            const pp_status status = move_next(flow, &size);
            if (status != PP_OK)
                return status;
            flow->moved += size;
        }
        if (bytes_ready(flow) == 0)
            ppi_list_remove(&flow->node);
        flows->unfinished -= flow->moved == flow->size && flow->offers == 0;
    }
    return PP_OK;
}

/* ---- Receiving ---- */

/* Members that disagree send segments that fit no flow. Recursive doubling or ppi_alltoall_check
 * reports that. */
static struct ppi_flow *find_receive(const struct ppi_collective *operation,
                                     const struct ppi_collective_message *message)
{
    const struct ppi_segment *segment = &message->segment;
    const struct ppi_collective_args *args = &operation->envelope.args;
    if (segment->flow >= operation->flows.receive_count ||
        memcmp(&message->envelope.args, args, sizeof *args) != 0)
        return NULL;
    struct ppi_flow *flow = &operation->flows.all[segment->flow];
    const size_t value_size = ppi_is_reduction(args->kind) ? ppi_type_size(args->type) : 1;
    const bool has_whole_values = (segment->offset | message->data.size) % value_size == 0;
    return has_whole_values && message->data.size > 0 && flow->size == segment->flow_size &&
                   segment->offset >= flow->moved && segment->offset < flow->size &&
                   message->data.size <= flow->size - segment->offset &&
                   message->source == ppi_member_number(operation->group, flow->member)
               ? flow
               : NULL;
}

/* Only offers overtake each other, so a member that keeps to the protocol stays within the bound.
 */
static bool note_out_of_order(struct ppi_flow *flow, uint64_t offset, uint64_t size)
{
    const bool is_bounded = flow->landed_count++ <= flow->size / SHORTEST_OFFER + 1;
    struct landed *range =
        is_bounded ? ppi_pool_take(pool_of(flow->operation), sizeof *range) : NULL;
    if (!range)
        return false;
    *range = (struct landed){.offset = offset, size};
    struct ppi_list *previous = flow->landed.previous;
    while (previous != &flow->landed && ((struct landed *)previous)->offset > offset)
        previous = previous->previous;
    ppi_list_append(previous->next, &range->node);
    return true;
}

/* The bytes that have just landed are still in the cache, so their followers go first. */
static bool note_landed(struct ppi_flow *flow, uint64_t offset, uint64_t size)
{
    struct ppi_flows *flows = &flow->operation->flows;
    if (offset != flow->moved)
        return note_out_of_order(flow, offset, size);
    flow->moved += size;
    for (struct landed *range;
         (range = ppi_list_first(&flow->landed)) && range->offset == flow->moved;) {
        flow->moved += range->size;
        ppi_list_remove(&range->node);
        ppi_pool_give(pool_of(flow->operation), range, sizeof *range);
    }
    flows->unfinished -= flow->moved == flow->size;
    for (struct ppi_flow *follower = flow->followers; follower;
         follower = follower->next_follower) {
        ppi_list_remove(&follower->node);
        ppi_list_prepend(&flows->ready, &follower->node);
    }
    return true;
}

static void reduce_into(const struct ppi_flow *flow, uint64_t offset, const void *bytes,
                        size_t size)
{
    const struct ppi_collective_args *args = &flow->operation->envelope.args;
    ppi_reduce(args->type, args->op, flow->destination + offset, flow->source + offset, bytes,
               size);
}

bool ppi_flows_take(struct ppi_collective *operation, const struct ppi_collective_message *message)
{
    struct ppi_flow *flow = find_receive(operation, message);
    const uint64_t offset = message->segment.offset;
    if (flow && flow->source)
        reduce_into(flow, offset, message->data.data, message->data.size);
    else if (flow)
        store(flow, offset, message->data.data, message->data.size);
    return !flow || note_landed(flow, offset, message->data.size);
}

struct ppi_landing *ppi_landing_begin(struct ppi_collective *operation,
                                      const struct ppi_collective_message *message,
                                      struct ppi_arrival *arrival)
{
    struct ppi_pool *pool = pool_of(operation);
    struct ppi_flow *flow = find_receive(operation, message);
    struct ppi_landing *landing = flow ? ppi_pool_take(pool, sizeof *landing) : NULL;
    if (!landing)
        return NULL;
    const uint64_t offset = message->segment.offset, size = message->data.size;
    *landing =
        (struct ppi_landing){.flow = flow,
                             arrival,
                             offset,
                             size,
                             flow->source ? ppi_pool_take(pool, size) : flow->destination + offset};
    if (!landing->bytes) {
        ppi_pool_give(pool, landing, sizeof *landing);
        return NULL;
    }
    if (flow->source && ppi_main_rail(arrival->peer)->caps.holds_buffers)
        ppi_heap_adopt(&operation->group->lane->job->heap, landing->bytes, ppi_pool_rounded(size));
    arrival->may_be_unplaced = true;
    ppi_list_append(&operation->flows.landings, &landing->node);
    return landing;
}

bool ppi_landing_end(struct ppi_landing *landing, bool has_landed)
{
    struct ppi_flow *flow = landing->flow;
    struct ppi_pool *pool = pool_of(flow->operation);
    if (flow->source && has_landed)
        reduce_into(flow, landing->offset, landing->bytes, landing->size);
    if (flow->source)
        ppi_pool_give(pool, landing->bytes, landing->size);
    const bool is_noted = !has_landed || note_landed(flow, landing->offset, landing->size);
    ppi_list_remove(&landing->node);
    ppi_pool_give(pool, landing, sizeof *landing);
    return is_noted;
}

/* ---- Failing ---- */

int ppi_flows_find_needed(const struct ppi_collective *operation, bool has_departed)
{
    const pp_group *group = operation->group;
    for (size_t i = 0; i < operation->flows.count; i++) {
        const struct ppi_flow *flow = &operation->flows.all[i];
        if (flow->size > 0 && (flow->moved < flow->size || flow->offers > 0) &&
            flow->member != group->index &&
            (!has_departed || ppi_member_has_departed(group, flow->member)))
            return flow->member;
    }
    return -1;
}

bool ppi_flows_stop(struct ppi_collective *operation, bool is_impatient)
{
    const pp_group *group = operation->group;
    struct ppi_flows *flows = &operation->flows;
    PPI_EACH (struct ppi_landing, landing, &flows->landings)
        if (ppi_fetch_decline(landing->arrival, is_impatient))
            ppi_landing_end(landing, false);
    for (size_t i = flows->receive_count; is_impatient && i < flows->count; i++) {
        struct ppi_flow *flow = &flows->all[i];
        struct ppi_peer *peer = ppi_peer_find(group->lane, ppi_member_number(group, flow->member));
        if (flow->offers > 0 && peer)
            ppi_offers_withdraw(peer, flow);
    }
    return flows->offers == 0 && ppi_list_is_empty(&flows->landings);
}
