/* Hands a peer's unordered arrivals over as each is complete.
 *
 * Those that may wait for long are kept in lists of their own, so that no new arrival walks past
 * them: parcels that a placer has put off, and calls that are throttled. */
#include "core/parcels/receive/unordered.h"

#include "core/parcels/receive/budget.h"
#include "core/parcels/receive/deliver.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/receive/stages.h"

/* A pass asks about no more parcels than this in vain. A sweep over all of them takes many passes.
 */
enum { RETRIES_A_PASS = 64 };

/* ---- Parcels that are put off ---- */

/* One fetched head that is put off is enough: each takes the budget further past its bound. */
static bool waits_for_deferred_head(const struct ppi_arrival *arrival)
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

/* Returns the oldest to the peer's unordered list. NULL if there is none. */
static struct ppi_arrival *take_deferred(struct ppi_peer *peer)
{
    struct ppi_inbox *inbox = &peer->inbox;
    struct ppi_arrival *arrival = ppi_list_first(&inbox->deferred);
    if (!arrival)
        return NULL;
    ppi_list_move(&peer->inbox.unordered, &arrival->node);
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
    for (unsigned in_vain = 0; inbox->sweep_left > 0 && in_vain < RETRIES_A_PASS;) {
        struct ppi_arrival *arrival = take_deferred(peer);
        if (arrival->is_deferred)
            ppi_arrival_advance(arrival, &(struct ppi_ahead){0});
        if (arrival->is_deferred || waits_for_deferred_head(arrival)) {
            add_deferred(arrival);
            in_vain++;
        }
    }
    if (inbox->deferred_count > 0)
        ppi_peer_stall(peer, ppi_now(peer->lane) + (inbox->sweep_left > 0 ? 0 : PPI_PLACER_RETRY));
}

/* ---- Calls that are throttled ---- */

static void add_throttled(struct ppi_arrival *arrival)
{
    ppi_list_move(&arrival->peer->inbox.throttled, &arrival->node);
    /* A rendezvous gave its credit back when it began. */
    if (arrival->credits == 0)
        ppi_hold_credits(arrival, 1);
    ppi_budget_park(arrival, true);
}

static void release_throttled(struct ppi_peer *peer, bool is_cut)
{
    PPI_EACH (struct ppi_arrival, arrival, &peer->inbox.throttled) {
        if (is_cut)
            ppi_arrival_advance_after_loss(arrival, &(struct ppi_ahead){0}, false);
        if (!ppi_inbox_deliver(arrival))
            return;
    }
}

/* A request is not fetched while it could not be handled. */
static bool is_throttled_offer(const struct ppi_arrival *arrival)
{
    return arrival->stage == PPI_ANNOUNCED && arrival->announced.offer && arrival->announced.call &&
           ppi_is_throttled(arrival->peer, arrival->action);
}

/* ---- The rest ---- */

static void advance(struct ppi_arrival *arrival, struct ppi_ahead *ahead, bool is_cut)
{
    if (is_cut) {
        ppi_arrival_advance_after_loss(arrival, ahead, false);
    } else if (waits_for_deferred_head(arrival)) {
        add_deferred(arrival);
        return;
    } else if (is_throttled_offer(arrival)) {
        ppi_set_holding_calls(arrival->peer, true);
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

void ppi_unordered_advance(struct ppi_peer *peer, bool is_cut)
{
    while (is_cut && take_deferred(peer))
        continue;
    release_throttled(peer, is_cut);
    struct ppi_ahead ahead = {0};
    PPI_EACH (struct ppi_arrival, arrival, &peer->inbox.unordered)
        if (!ppi_is_too_early(peer, arrival->action))
            advance(arrival, &ahead, is_cut);
    if (!ppi_list_is_empty(&peer->inbox.throttled))
        ppi_set_holding_calls(peer, true);
}
