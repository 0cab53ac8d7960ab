/* The inbox holds one peer's parcels that could not be handled straight from their frame, and keeps
 * their order. */
#pragma once

#include "core/link/throttle.h"
#include "core/parcels/receive/arrival.h"
#include "core/parcels/receive/queue.h"

void ppi_inbox_init(struct ppi_inbox *inbox);

static inline bool ppi_inbox_is_empty(const struct ppi_inbox *inbox)
{
    return ppi_list_is_empty(&inbox->ordered) && ppi_list_is_empty(&inbox->unordered) &&
           ppi_list_is_empty(&inbox->deferred) && ppi_list_is_empty(&inbox->throttled);
}

/* Whether an ordered parcel that came now would have nothing ahead of it. */
static inline bool ppi_inbox_is_clear(const struct ppi_inbox *inbox)
{
    return !inbox->assembling && ppi_list_is_empty(&inbox->ordered);
}

/* Whether a parcel for this unordered action is still being received. */
bool ppi_inbox_has_unordered(const struct ppi_inbox *inbox, pp_action action);
/* Adds the oldest unfinished arrivals to a line that explains what a lane is waiting for. */
void ppi_inbox_explain(const struct ppi_inbox *inbox, struct ppi_line *needs);

/* A rank that has started may send to a rank that is still in pp_start, which runs no handler. And
 * a connected peer may send before the program has been told of it. */
static inline bool ppi_is_too_early(const struct ppi_peer *peer, const struct ppi_action *action)
{
    return peer->is_early && !action->runs_in_start;
}

/* Whether a small parcel may be handled now, straight from its frame. */
static inline bool ppi_inbox_lets_through(const struct ppi_peer *peer,
                                          const struct ppi_action *action)
{
    return (ppi_list_is_empty(&peer->inbox.ordered) || action->unordered) &&
           !ppi_is_too_early(peer, action) && !ppi_waits_for_queue(peer, action);
}

/* Whether a small call or reply may be handled now, straight from its frame. */
static inline bool ppi_inbox_lets_call_through(const struct ppi_peer *peer,
                                               const struct ppi_action *action)
{
    if (PPI_LIKELY(ppi_inbox_lets_through(peer, action)))
        return !ppi_is_throttled(peer, action);
    return action->id == PPI_REPLY && peer->inbox.blocker &&
           peer->inbox.blocker == ppi_list_first(&peer->inbox.ordered);
}

/* Queues a record of small parcels. Returns false if memory has run out. */
bool ppi_inbox_add_run(struct ppi_peer *peer, const struct ppi_action *action,
                       struct ppi_record record, const void *bodies);
/* Queues an announced parcel. If its packed payload is eager, the arrival becomes the inbox's
 * `assembling`. `context` is what a placer has already left for the parcel, or NULL. Returns false
 * if memory has run out. */
bool ppi_inbox_add_announced(struct ppi_peer *peer, const struct ppi_action *action,
                             const struct ppi_announcement *announced, void *context);

/* Takes the next bytes of the eager payload that is being assembled, and returns how many of them
 * belonged to that payload. May run callbacks. */
size_t ppi_inbox_take_piece(struct ppi_peer *peer, const uint8_t *bytes, size_t size);

/* Records that an arrival is throttled, so that the inbox advances again when that ends. */
void ppi_inbox_note_throttled(struct ppi_peer *peer);

/* Runs the handler of a complete arrival, and removes the arrival. Returns false, and leaves the
 * arrival in the inbox, if delivery stopped at a throttled parcel. */
bool ppi_inbox_deliver(struct ppi_arrival *arrival);

/* Advances every arrival as far as possible, and runs the callbacks that are due. */
void ppi_inbox_advance(struct ppi_peer *peer);

/* Tells the peer if the bypass has opened or closed, or needs more credit: see bypass.h. */
void ppi_inbox_update_bypass(struct ppi_peer *peer);
