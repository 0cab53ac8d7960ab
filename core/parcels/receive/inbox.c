/* Queues a peer's arrivals, which ordered.c and unordered.c then advance.
 *
 * Every waiting arrival withholds credits from the peer, which bounds the inbox. */
#include "core/parcels/receive/inbox.h"

#include "core/link/bypass.h"
#include "core/link/routes/route.h"
#include "core/parcels/receive/budget.h"
#include "core/parcels/receive/deliver.h"
#include "core/parcels/receive/keep.h"
#include "core/parcels/receive/ordered.h"
#include "core/parcels/receive/stages.h"
#include "core/parcels/receive/unordered.h"
#include "core/state/threads/background_alarm.h"
#include "core/state/trace/trace.h"

void ppi_inbox_init(struct ppi_inbox *inbox)
{
    *inbox = (struct ppi_inbox){0};
    PPI_INIT_LISTS(&inbox->ordered, &inbox->unordered, &inbox->deferred, &inbox->throttled,
                   &inbox->queue_node);
}

bool ppi_inbox_has_unordered(const struct ppi_inbox *inbox, pp_action action)
{
    PPI_EACH (struct ppi_arrival, arrival, &inbox->unordered)
        if (arrival->action->id == action)
            return true;
    return false;
}

/* Returns the node that a new ordered arrival goes in front of. A reply overtakes the blocker. */
static struct ppi_list *ordered_successor(struct ppi_peer *peer, const struct ppi_action *action)
{
    struct ppi_arrival *blocker = peer->inbox.blocker;
    return blocker && action->id == PPI_REPLY ? &blocker->node : &peer->inbox.ordered;
}

static struct ppi_arrival *add(struct ppi_peer *peer, struct ppi_list *successor,
                               const struct ppi_action *action,
                               const struct ppi_announcement *announced)
{
    ppi_kept_recycle(peer->lane);
    struct ppi_arrival *arrival = ppi_arrival_new(peer, action, announced);
    if (arrival && !announced->packed_address) {
        arrival->packed = ppi_pool_take(&peer->lane->pool, announced->packed_size);
        if (!arrival->packed) {
            ppi_arrival_free(arrival, &peer->lane->pool);
            return NULL;
        }
    }
    ppi_note_activity(peer);
    if (arrival)
        ppi_list_append(successor, &arrival->node);
    return arrival;
}

/* Enlarges the buffer of an arrival of small parcels. Returns false if memory has run out. */
static bool grow(struct ppi_arrival *arrival, size_t size)
{
    struct ppi_pool *pool = &arrival->peer->lane->pool;
    uint8_t *packed = ppi_pool_take(pool, size);
    if (!packed)
        return false;
    memcpy(packed, arrival->packed, arrival->packed_filled);
    ppi_pool_give(pool, arrival->packed, arrival->announced.packed_size);
    arrival->packed = packed;
    arrival->announced.packed_size = size;
    return true;
}

bool ppi_inbox_add_run(struct ppi_peer *peer, const struct ppi_action *action,
                       struct ppi_record record, const void *bodies)
{
    size_t stride = ppi_stride(record.size),
           size = sizeof record + ppi_call_size(record) + record.count * stride;
    /* Once the job runs, only throttling makes a small unordered parcel wait. */
    const bool is_unordered = action->unordered && !ppi_is_too_early(peer, action);
    struct ppi_list *list = is_unordered ? &peer->inbox.throttled : &peer->inbox.ordered;
    struct ppi_list *successor = is_unordered ? list : ordered_successor(peer, action);
    struct ppi_arrival *arrival = successor->previous == list ? NULL : (void *)successor->previous;
    if (!arrival)
        ppi_peer_schedule(peer);
    if (!arrival || arrival->action || arrival->packed_filled + size > PPI_FRAME_SIZE) {
        /* One frame can alternate small parcels with announced ones dozens of times, and must not
         * cost a frame's worth of memory each time. So the buffer starts small there. */
        const size_t capacity = arrival && arrival->action ? size : ppi_max(size, PPI_FRAME_SIZE);
        arrival = add(peer, successor, NULL, &(struct ppi_announcement){.packed_size = capacity});
        if (!arrival)
            return false;
        arrival->stage = PPI_COMPLETE;
        ppi_hold_credits(arrival, ppi_cost(size));
    }
    const size_t filled = arrival->packed_filled + size;
    if (filled > arrival->announced.packed_size &&
        !grow(arrival, ppi_min(2 * filled, PPI_FRAME_SIZE)))
        return false;
    uint8_t *place = arrival->packed + arrival->packed_filled;
    memcpy(place, &record, sizeof record);
    memcpy(place + sizeof record, bodies, size - sizeof record - stride + record.size);
    arrival->packed_filled = filled;
    arrival->is_searched &= action->id != PPI_REPLY;
    return true;
}

bool ppi_inbox_add_announced(struct ppi_peer *peer, const struct ppi_action *action,
                             const struct ppi_announcement *announced, void *context)
{
    struct ppi_list *successor =
        action->unordered ? &peer->inbox.unordered : ordered_successor(peer, action);
    struct ppi_arrival *arrival = add(peer, successor, action, announced);
    if (!arrival)
        return false;
    arrival->parcel.context = context;
    if (PPI_UNLIKELY(peer->lane->trace))
        arrival->flow = announced->call ? ppi_trace_call_flow(peer, false, false, announced->call)
                                        : ppi_trace_next_flow(peer, false, PPI_ANNOUNCED_STREAM);
    /* A rendezvous holds a credit only while it waits for its turn. */
    if (announced->packed_address)
        ppi_hold_credits(arrival, 1);
    else
        peer->inbox.assembling = arrival;
    return true;
}

size_t ppi_inbox_take_piece(struct ppi_peer *peer, const uint8_t *bytes, size_t size)
{
    struct ppi_arrival *arrival = peer->inbox.assembling;
    const uint64_t packed_size = arrival->announced.packed_size,
                   enough = ppi_packed_bytes_needed(arrival);
    assert(arrival->packed_filled <= packed_size);
    size = ppi_min(size, packed_size - arrival->packed_filled);
    size_t first = 0;
    if (arrival->packed_filled < enough && enough < packed_size &&
        arrival->packed_filled + size >= enough) {
        first = enough - arrival->packed_filled;
        /* The next bytes may be in the sender's cache, and can travel while the placer runs. */
        for (size_t at = first; at < ppi_min(size, PPI_KIB); at += PPI_CACHE_LINE)
            __builtin_prefetch(bytes + at);
        ppi_arrival_fill(arrival, bytes, first);
        ppi_inbox_advance(peer);
    }
    ppi_arrival_fill(arrival, bytes + first, size - first);

    /* An incomplete payload leaves half the window open, or its remaining pieces could never
     * come. */
    uint32_t window = peer->lane->job->credit_window;
    bool is_whole = arrival->packed_filled == packed_size;
    ppi_hold_credits(arrival, (uint32_t)ppi_min(arrival->packed_filled / PPI_FRAME_SIZE + 1,
                                                is_whole ? window : window / 2));
    if (is_whole)
        peer->inbox.assembling = NULL;
    return size;
}

void ppi_inbox_note_throttled(struct ppi_peer *peer)
{
    if (ppi_queue_holds_back(peer))
        ppi_queue_add_waiter(peer);
    if (!ppi_queue_holds_back(peer) || ppi_replies_are_backed_up(peer))
        ppi_set_holding_calls(peer, true);
}

bool ppi_inbox_deliver(struct ppi_arrival *arrival)
{
    struct ppi_peer *peer = arrival->peer;
    assert(arrival->stage == PPI_COMPLETE && arrival->stripe_count == 0);
    if (!ppi_deliver_arrival(arrival))
        return false;
    ppi_list_remove(&arrival->node);
    ppi_hold_credits(arrival, 0);
    ppi_budget_release(arrival);
    if (arrival->is_kept)
        ppi_keep_end_handling(arrival);
    else
        ppi_arrival_free(arrival, &peer->lane->pool);
    return true;
}

/* Whether a reply that has overtaken other arrivals is still being assembled. Those arrivals hold
 * their credits until the rest of the reply has come. */
static bool is_overtaking_reply_unfinished(const struct ppi_inbox *inbox)
{
    const struct ppi_arrival *assembling = inbox->assembling;
    return assembling && assembling->action->id == PPI_REPLY &&
           assembling != ppi_list_last(&inbox->ordered);
}

/* Whether blocked parcels hold the whole window. Calls that are throttled at only one end do not
 * count, because they advance as their replies drain. */
static bool is_window_blocked(const struct ppi_peer *peer)
{
    const struct ppi_inbox *inbox = &peer->inbox;
    const bool blocks_all = inbox->blocker || is_overtaking_reply_unfinished(inbox) ||
                            ppi_is_queue_waiter(peer) ||
                            (ppi_is_holding_calls(peer) && ppi_is_throttled_by(peer));
    /* An eager parcel that is still arriving keeps its credits until its sender gets more. */
    const uint32_t assembling_credits = inbox->assembling ? inbox->assembling->credits : 0;
    return (blocks_all
                ? ppi_credits_held(&peer->credits)
                : inbox->deferred_credits + assembling_credits) >= peer->lane->job->credit_window;
}

void ppi_inbox_update_bypass(struct ppi_peer *peer)
{
    const bool is_open = is_window_blocked(peer);
    struct ppi_control message;
    if (ppi_credits_update_bypass(&peer->credits, is_open, ppi_is_holding_calls(peer), &message))
        ppi_outbox_add_control(peer, &message);
}

void ppi_inbox_advance(struct ppi_peer *peer)
{
    ppi_assert_locked(peer->lane);
    assert(!ppi_is_postponing(peer->lane));
    /* A loss takes effect once the links are closed, since until then the peer may still write. */
    bool is_disconnected = ppi_peer_is_disconnected(peer);
    ppi_budget_begin_advance(peer);
    ppi_set_holding_calls(peer, false);
    ppi_unordered_advance(peer, is_disconnected);
    if (!peer->is_early)
        ppi_ordered_advance(peer, is_disconnected);
    ppi_budget_end_advance(peer);
    /* Replies may have left since a call was found throttled. */
    ppi_throttle_review(peer);
    ppi_inbox_update_bypass(peer);
}

static void explain_arrival(struct ppi_line *needs, const struct ppi_arrival *arrival)
{
    if (!arrival || !arrival->action)
        return;
    ppi_line_add(needs, ", the rest of a parcel for '%.100s'%s", arrival->action->name,
                 arrival->is_deferred                   ? " (which the placer here puts off)"
                 : ppi_is_queue_waiter(arrival->peer)   ? " (which waits for pp_take to make room)"
                 : ppi_budget_is_awaited(arrival->peer) ? " (for which receive_budget has no room)"
                                                        : "");
}

void ppi_inbox_explain(const struct ppi_inbox *inbox, struct ppi_line *needs)
{
    explain_arrival(needs, ppi_list_first(&inbox->ordered));
    const struct ppi_arrival *unordered = ppi_list_first(&inbox->unordered);
    explain_arrival(needs, unordered ? unordered : ppi_list_first(&inbox->deferred));
}
