/* Delivers each of a peer's unordered arrivals once it is complete.
 *
 * Deferred parcels and throttled calls may wait for long. They have lists of their own, so that
 * handling a new arrival does not walk past them. */
#include "core/parcels/receive/unordered.h"

#include "core/parcels/receive/budget.h"
#include "core/parcels/receive/deliver.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/receive/stages.h"

/* A progress round stops asking placers after this many parcels were deferred again. So one sweep
 * over all deferred parcels may take many rounds. */
enum { RETRIES_A_ROUND = 64 };

/* ---- Deferred parcels ---- */

/* While one fetched packed payload is deferred, no other is fetched, because each would take the
 * budget further past its limit. */
static bool waits_for_deferred_payload(const struct ppi_arrival *arrival)
{
    const struct ppi_announcement *announced = &arrival->announced;
    return arrival->peer->inbox.deferred_packed > 0 && arrival->stage == PPI_ANNOUNCED &&
           announced->packed_address && announced->chunk_count > 0 && arrival->action->placer &&
           arrival->action->is_user;
}

static void add_deferred(struct ppi_arrival *arrival)
{
    struct ppi_inbox *inbox = &arrival->peer->inbox;
    ppi_list_move(&inbox->deferred, &arrival->node);
    inbox->deferred_count++;
    inbox->deferred_packed += arrival->charge > 0;
    inbox->deferred_credits += arrival->credits;
}

/* Moves the oldest deferred arrival back to the unordered list. Returns that arrival, or NULL. */
static struct ppi_arrival *take_deferred(struct ppi_peer *peer)
{
    struct ppi_inbox *inbox = &peer->inbox;
    struct ppi_arrival *arrival = ppi_list_first(&inbox->deferred);
    if (!arrival)
        return NULL;
    ppi_list_move(&peer->inbox.unordered, &arrival->node);
    assert(inbox->deferred_count > 0 && inbox->deferred_credits >= arrival->credits);
    inbox->deferred_count--;
    inbox->deferred_packed -= arrival->charge > 0;
    inbox->deferred_credits -= arrival->credits;
    inbox->sweep_left -= inbox->sweep_left > 0;
    return arrival;
}

void ppi_unordered_retry(struct ppi_peer *peer)
{
    struct ppi_inbox *inbox = &peer->inbox;
    if (PPI_LIKELY(inbox->deferred_count == 0))
        return;
    if (inbox->sweep_left == 0)
        inbox->sweep_left = inbox->deferred_count;
    for (unsigned deferred_again = 0; inbox->sweep_left > 0 && deferred_again < RETRIES_A_ROUND;) {
        struct ppi_arrival *arrival = take_deferred(peer);
        if (arrival->is_deferred)
            ppi_arrival_advance(arrival, &(struct ppi_ahead){0});
        if (arrival->is_deferred || waits_for_deferred_payload(arrival)) {
            add_deferred(arrival);
            deferred_again++;
        }
    }
    if (inbox->deferred_count > 0)
        ppi_peer_stall(peer, ppi_now(peer->lane) + (inbox->sweep_left > 0 ? 0 : PPI_PLACER_RETRY));
}

/* ---- Throttled parcels ---- */

static void add_throttled(struct ppi_arrival *arrival)
{
    ppi_list_move(&arrival->peer->inbox.throttled, &arrival->node);
    /* A rendezvous gave its credit back when it began, but a waiting call must withhold one. */
    if (arrival->credits == 0)
        ppi_hold_credits(arrival, 1);
    ppi_budget_park(arrival, true);
}

static void release_throttled(struct ppi_peer *peer, bool is_disconnected)
{
    PPI_EACH (struct ppi_arrival, arrival, &peer->inbox.throttled) {
        if (is_disconnected)
            ppi_arrival_advance_after_loss(arrival, &(struct ppi_ahead){0}, false);
        if (!ppi_inbox_deliver(arrival))
            return;
    }
}

/* A payload is not fetched while its parcel could not be handled. */
static bool is_throttled_offer(const struct ppi_arrival *arrival)
{
    return arrival->stage == PPI_ANNOUNCED && arrival->announced.offer &&
           ppi_arrival_is_throttled(arrival);
}

/* ---- All unordered arrivals ---- */

static void advance(struct ppi_arrival *arrival, struct ppi_ahead *ahead, bool is_disconnected)
{
    if (is_disconnected) {
        ppi_arrival_advance_after_loss(arrival, ahead, false);
    } else if (waits_for_deferred_payload(arrival)) {
        add_deferred(arrival);
        return;
    } else if (is_throttled_offer(arrival)) {
        ppi_inbox_note_throttled(arrival->peer);
        return;
    } else {
        ppi_arrival_advance(arrival, ahead);
    }

    if (ppi_arrival_is_complete(arrival)) {
        if (!ppi_inbox_deliver(arrival))
            add_throttled(arrival);
    } else if (arrival->is_deferred && !ppi_is_assembling(arrival)) {
        add_deferred(arrival);
    } else {
        ppi_note_ahead(ahead, arrival);
    }
}

void ppi_unordered_advance(struct ppi_peer *peer, bool is_disconnected)
{
    while (is_disconnected && take_deferred(peer))
        continue;
    release_throttled(peer, is_disconnected);
    struct ppi_ahead ahead = {0};
    PPI_EACH (struct ppi_arrival, arrival, &peer->inbox.unordered)
        if (!ppi_is_too_early(peer, arrival->action))
            advance(arrival, &ahead, is_disconnected);
    if (!ppi_list_is_empty(&peer->inbox.throttled))
        ppi_inbox_note_throttled(peer);
}
