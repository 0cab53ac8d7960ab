/* Delivers a peer's ordered arrivals in order, and lets replies overtake a blocked arrival. An
 * arrival is a parcel, or a run of small parcels, that waits in this rank's memory.
 *
 * Strict order could deadlock in two ways. A placer that defers its parcel may be waiting for a
 * reply, and so may a program whose queue is full. And a rank throttles a peer's calls while its
 * replies to that peer are backed up, so two ranks may each wait for the other to take replies. In
 * both cases the replies move ahead of the blocked arrival, the blocker. They stay in the same
 * list, so they keep their order among themselves, and nothing overtakes them. */
#include "core/parcels/receive/ordered.h"

#include "core/link/bypass.h"
#include "core/link/peer_loss.h"
#include "core/link/records.h"
#include "core/parcels/receive/budget.h"
#include "core/parcels/receive/deliver.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/receive/stages.h"

/* Takes the replies out of a run of small parcels, and queues them ahead of the blocker. */
static void move_small_replies(struct ppi_arrival *run)
{
    struct ppi_peer *peer = run->peer;
    const struct ppi_action *reply = peer->lane->job->actions.by_id[PPI_REPLY];
    _Alignas(PPI_ALIGNMENT) uint8_t replies[PPI_FRAME_SIZE];
    const size_t size = ppi_records_take_express(run->packed + run->packed_handled,
                                                 run->packed_filled - run->packed_handled, replies);
    run->packed_filled -= size;
    for (const uint8_t *at = replies; at < replies + size; at += ppi_record_span(at)) {
        if (!ppi_inbox_add_run(peer, reply, ppi_record_at(at), at + sizeof(struct ppi_record))) {
            ppi_peer_lose_for_memory(peer);
            return;
        }
        ppi_peer_schedule(peer);
    }
}

/* Moves the replies behind the blocker ahead of it. Each arrival is searched only once, however
 * many arrivals become the blocker in turn. */
static void let_replies_overtake(struct ppi_arrival *blocker)
{
    struct ppi_peer *peer = blocker->peer;
    peer->inbox.blocker = blocker;
    const struct ppi_list *before = blocker->node.previous;
    struct ppi_list *searched = peer->inbox.ordered.previous;
    while (searched != before && !((struct ppi_arrival *)searched)->is_searched)
        searched = searched->previous;

    for (struct ppi_arrival *arrival = ppi_list_after(&peer->inbox.ordered, searched), *next;
         arrival; arrival = next) {
        next = ppi_list_after(&peer->inbox.ordered, arrival);
        arrival->is_searched = true;
        if (!arrival->action) {
            move_small_replies(arrival);
        } else if (arrival->action->id == PPI_REPLY && arrival != blocker) {
            ppi_list_move(&blocker->node, &arrival->node);
            ppi_peer_schedule(peer);
        }
    }
}

/* Parks this arrival and all later ones. They cannot be handled yet, so their share of the
 * receive budget must not hold up the parcels that they wait for. */
static void park_from(struct ppi_arrival *arrival)
{
    struct ppi_peer *peer = arrival->peer;
    for (; arrival && ppi_budget_is_in_use(peer);
         arrival = ppi_list_after(&peer->inbox.ordered, arrival))
        ppi_budget_park(arrival, true);
}

static void throttle(struct ppi_arrival *arrival)
{
    struct ppi_peer *peer = arrival->peer;
    ppi_inbox_note_throttled(peer);
    park_from(arrival);
    if (ppi_is_throttled_by(peer) || ppi_is_queue_waiter(peer))
        let_replies_overtake(arrival);
}

/* Returns whether the arrivals behind this one may advance. */
static bool advance(struct ppi_arrival *arrival, struct ppi_ahead *ahead, bool is_disconnected)
{
    struct ppi_peer *peer = arrival->peer;
    const struct ppi_arrival *first = ppi_list_first(&peer->inbox.ordered);
    /* Only replies that were sent after the blocker lie ahead of it. */
    const bool is_oldest = arrival == first || arrival == peer->inbox.blocker;
    if (arrival == peer->inbox.blocker)
        peer->inbox.blocker = NULL;
    if (is_oldest && ppi_arrival_is_throttled(arrival)) {
        throttle(arrival);
        return false;
    }
    /* A placer may rely on what earlier handlers did, so it waits for them. It need not wait for
     * the handlers of an unbroken series of its own action. */
    ahead->blocks_placer = !is_oldest && (ahead->blocks_placer || arrival->action != first->action);
    if (is_disconnected)
        ppi_arrival_advance_after_loss(arrival, ahead, true);
    else
        ppi_arrival_advance(arrival, ahead);

    if (arrival == first && ppi_arrival_is_complete(arrival)) {
        if (ppi_inbox_deliver(arrival))
            return true;
        throttle(arrival);
        return false;
    }
    if (is_oldest && arrival->is_deferred)
        let_replies_overtake(arrival);
    ppi_note_ahead(ahead, arrival);
    /* No later arrival takes budget while it would have to wait for a parcel that has not begun. */
    return !is_disconnected && arrival->stage != PPI_ANNOUNCED &&
           !(arrival->placer && arrival->stage <= PPI_UNPLACED);
}

void ppi_ordered_advance(struct ppi_peer *peer, bool is_disconnected)
{
    struct ppi_arrival *unvisited = peer->inbox.blocker;
    struct ppi_ahead ahead = {0};
    PPI_EACH (struct ppi_arrival, arrival, &peer->inbox.ordered) {
        if (arrival == unvisited)
            unvisited = NULL;
        if (!advance(arrival, &ahead, is_disconnected))
            break;
    }
    /* A steady stream of replies must not keep the blocker from being retried. */
    if (unvisited && !is_disconnected) {
        advance(unvisited, &ahead, false);
        park_from(unvisited);
    }
}
