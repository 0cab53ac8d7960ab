/* Queues a peer's arrivals, and hands them over in order.
 *
 * Everything that waits here withholds credits from the peer, which is what bounds it. */
#include "core/parcels/inbox.h"

#include "core/frames/activity.h"
#include "core/observing/trace.h"
#include "core/parcels/deliver.h"
#include "core/parcels/keep.h"
#include "core/rendezvous/budget.h"
#include "core/rendezvous/stages.h"
#include "core/routes/route.h"

static struct ppi_arrival *add(struct ppi_peer *peer, const struct ppi_action *action,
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
    bool is_unordered = action && (action->unordered || ppi_inbox_lets_reply_by(peer, action));
    ppi_note_activity(peer);
    if (arrival)
        ppi_list_append(is_unordered ? &peer->unordered : &peer->ordered, &arrival->node);
    return arrival;
}

bool ppi_inbox_add_run(struct ppi_peer *peer, struct ppi_record record, const void *bodies)
{
    size_t stride = ppi_stride(record.size),
           size = sizeof record + ppi_call_size(record) + record.count * stride;
    struct ppi_arrival *arrival = ppi_list_last(&peer->ordered);
    if (!arrival || arrival->action || arrival->head_filled + size > PPI_FRAME_SIZE) {
        arrival = add(peer, NULL, &(struct ppi_announcement){.head_size = PPI_FRAME_SIZE});
        if (!arrival)
            return false;
        arrival->stage = PPI_COMPLETE;
        ppi_hold_credits(arrival, 1);
    }
    uint8_t *place = arrival->head + arrival->head_filled;
    memcpy(place, &record, sizeof record);
    memcpy(place + sizeof record, bodies, size - sizeof record - stride + record.size);
    arrival->head_filled += size;
    return true;
}

bool ppi_inbox_add_announced(struct ppi_peer *peer, const struct ppi_action *action,
                             const struct ppi_announcement *announced)
{
    struct ppi_arrival *arrival = add(peer, action, announced);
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

static void hand_over(struct ppi_arrival *arrival)
{
    struct ppi_peer *peer = arrival->peer;
    ppi_list_remove(&arrival->node);
    ppi_deliver_arrival(arrival);
    ppi_hold_credits(arrival, 0);
    ppi_budget_release(arrival);
    if (arrival->is_kept)
        ppi_keep_end_handling(arrival);
    else
        ppi_arrival_free(arrival, &peer->lane->pool);
}

static void advance_unordered(struct ppi_peer *peer, bool is_cut)
{
    struct ppi_ahead ahead = {0};
    PPI_EACH (struct ppi_arrival, arrival, &peer->unordered) {
        if (ppi_is_too_early(peer, arrival->action))
            continue;
        if (is_cut)
            ppi_move_on_after_loss(arrival, &ahead, false);
        else
            ppi_move_on(arrival, &ahead);
        if (ppi_stages_are_over(arrival))
            hand_over(arrival);
        else
            ppi_note_ahead(&ahead, arrival);
    }
}

/* For those that came before the first parcel was put off. Later ones never queue behind it. */
static void let_replies_by(struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_arrival, arrival, &peer->ordered) {
        if (!arrival->action) {
            ppi_deliver_replies(arrival);
        } else if (arrival->action->id == PPI_REPLY) {
            ppi_list_move(&peer->unordered, &arrival->node);
            ppi_peer_attend(peer);
        }
    }
}

static void advance_ordered(struct ppi_peer *peer, bool is_cut)
{
    struct ppi_ahead ahead = {0};
    PPI_EACH (struct ppi_arrival, arrival, &peer->ordered) {
        /* A placer may rely on what earlier handlers did, but for those of its own stream. */
        const struct ppi_arrival *first = ppi_list_first(&peer->ordered);
        ahead.blocks_placer |= arrival->action != first->action;
        if (is_cut)
            ppi_move_on_after_loss(arrival, &ahead, true);
        else
            ppi_move_on(arrival, &ahead);

        if (arrival == first && ppi_stages_are_over(arrival)) {
            hand_over(arrival);
            continue;
        }
        if (arrival == first && arrival->is_deferred && !arrival->lets_replies_by) {
            arrival->lets_replies_by = true;
            let_replies_by(peer);
        }
        /* Nothing takes the budget while it would have to wait for a parcel that has not begun. */
        if (is_cut || arrival->stage == PPI_ANNOUNCED ||
            (arrival->placer && arrival->stage <= PPI_UNPLACED))
            return;
        ppi_note_ahead(&ahead, arrival);
    }
}

void ppi_inbox_advance(struct ppi_peer *peer)
{
    /* A loss counts from when the links are closed: until then they may still write. */
    bool is_cut = ppi_routes_are_cut(peer);
    peer->wants_budget = false;
    advance_unordered(peer, is_cut);
    if (peer->lane->job->phase != PPI_STARTING)
        advance_ordered(peer, is_cut);
    if (!peer->wants_budget)
        ppi_budget_withdraw(peer);
}
