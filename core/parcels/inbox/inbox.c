/* Queues a peer's arrivals, which ordered.c and unordered.c then move on.
 *
 * Everything that waits here withholds credits from the peer, which is what bounds it. */
#include "core/parcels/inbox/inbox.h"

#include "core/engine/pending.h"
#include "core/link/bypass.h"
#include "core/link/routes/route.h"
#include "core/parcels/inbox/deliver.h"
#include "core/parcels/inbox/keep.h"
#include "core/parcels/inbox/ordered.h"
#include "core/parcels/inbox/stages.h"
#include "core/parcels/inbox/unordered.h"
#include "core/parcels/rendezvous/budget.h"
#include "core/state/trace/trace.h"

void ppi_inbox_init(struct ppi_peer *peer)
{
    ppi_list_init(&peer->ordered);
    ppi_list_init(&peer->unordered);
    ppi_list_init(&peer->inbox.deferred);
    ppi_list_init(&peer->inbox.throttled);
}

/* The node that a new ordered arrival goes in front of. */
static struct ppi_list *ordered_successor(struct ppi_peer *peer, const struct ppi_action *action)
{
    struct ppi_arrival *blocker = peer->inbox.blocker;
    return blocker && action->id == PPI_REPLY ? &blocker->node : &peer->ordered;
}

static struct ppi_arrival *add(struct ppi_peer *peer, struct ppi_list *successor,
                               const struct ppi_action *action,
                               const struct ppi_announcement *announced)
{
    struct ppi_arrival *arrival = ppi_arrival_new(peer, action, announced);
    if (arrival && !announced->head_address) {
        arrival->head = ppi_pool_take(&peer->lane->pool, announced->head_size);
        if (!arrival->head) {
            ppi_arrival_free(arrival, &peer->lane->pool);
            return NULL;
        }
    }
    ppi_note_activity(peer);
    if (arrival)
        ppi_list_append(successor, &arrival->node);
    return arrival;
}

bool ppi_inbox_add_run(struct ppi_peer *peer, const struct ppi_action *action,
                       struct ppi_record record, const void *bodies)
{
    size_t stride = ppi_stride(record.size),
           size = sizeof record + ppi_call_size(record) + record.count * stride;
    /* Once the job runs, only throttling makes a small unordered parcel wait. */
    const bool is_unordered = action->unordered && !ppi_is_too_early(peer, action);
    struct ppi_list *list = is_unordered ? &peer->inbox.throttled : &peer->ordered;
    struct ppi_list *successor = is_unordered ? list : ordered_successor(peer, action);
    struct ppi_arrival *arrival = successor->previous == list ? NULL : (void *)successor->previous;
    if (!arrival)
        ppi_peer_attend(peer);
    if (!arrival || arrival->action || arrival->head_filled + size > PPI_FRAME_SIZE) {
        arrival =
            add(peer, successor, NULL, &(struct ppi_announcement){.head_size = PPI_FRAME_SIZE});
        if (!arrival)
            return false;
        arrival->stage = PPI_COMPLETE;
        ppi_hold_credits(arrival, 1);
    }
    uint8_t *place = arrival->head + arrival->head_filled;
    memcpy(place, &record, sizeof record);
    memcpy(place + sizeof record, bodies, size - sizeof record - stride + record.size);
    arrival->head_filled += size;
    arrival->is_searched &= action->id != PPI_REPLY;
    return true;
}

bool ppi_inbox_add_announced(struct ppi_peer *peer, const struct ppi_action *action,
                             const struct ppi_announcement *announced)
{
    struct ppi_list *successor =
        action->unordered ? &peer->unordered : ordered_successor(peer, action);
    struct ppi_arrival *arrival = add(peer, successor, action, announced);
    if (!arrival)
        return false;
    if (PPI_UNLIKELY(peer->lane->trace))
        ppi_trace_announced(arrival);
    /* A rendezvous holds a credit only while it waits for its turn. */
    if (announced->head_address)
        ppi_hold_credits(arrival, 1);
    else
        peer->receipt.pushing = arrival;
    return true;
}

size_t ppi_inbox_take_pushed(struct ppi_peer *peer, const uint8_t *bytes, size_t size)
{
    struct ppi_arrival *arrival = peer->receipt.pushing;
    const uint64_t head_size = arrival->announced.head_size, enough = ppi_enough_of_head(arrival);
    size = ppi_min(size, head_size - arrival->head_filled);
    size_t first = 0;
    if (arrival->head_filled < enough && enough < head_size &&
        arrival->head_filled + size >= enough) {
        first = enough - arrival->head_filled;
        /* These may be in the sender's cache, and can travel while the placer is asked. */
        for (size_t at = first; at < ppi_min(size, PPI_KIB); at += PPI_CACHE_LINE)
            __builtin_prefetch(bytes + at);
        ppi_arrival_fill(arrival, bytes, first);
        ppi_inbox_advance(peer);
    }
    ppi_arrival_fill(arrival, bytes + first, size - first);

    /* Until it is whole it leaves half the window open, or its own rest could never come. */
    uint32_t window = peer->receipt.window;
    bool is_whole = arrival->head_filled == head_size;
    ppi_hold_credits(arrival, (uint32_t)ppi_min(arrival->head_filled / PPI_FRAME_SIZE + 1,
                                                is_whole ? window : window / 2));
    if (is_whole)
        peer->receipt.pushing = NULL;
    return size;
}

bool ppi_inbox_hand_over(struct ppi_arrival *arrival)
{
    struct ppi_peer *peer = arrival->peer;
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

void ppi_inbox_advance(struct ppi_peer *peer)
{
    /* A loss counts from when the links are closed: until then they may still write. */
    bool is_cut = ppi_routes_are_cut(peer);
    peer->wants_budget = peer->inbox.is_throttling = false;
    ppi_unordered_advance(peer, is_cut);
    if (peer->lane->job->phase != PPI_STARTING)
        ppi_ordered_advance(peer, is_cut);
    if (!peer->wants_budget)
        ppi_budget_withdraw(peer);
    /* Replies may have left since a call was found throttled. */
    ppi_throttle_review(peer);
    ppi_bypass_update(peer);
}
