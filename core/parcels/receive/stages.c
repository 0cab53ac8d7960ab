/* Admits an arrival, fetches its packed payload, places its chunks, and fetches the chunks. */
#include "core/parcels/receive/stages.h"

#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/parcels/receive/budget.h"
#include "core/parcels/receive/deliver.h"
#include "core/parcels/receive/fetch.h"

/* Limits on one peer's concurrent rendezvous. Two at once hide the round trip between them. Going
 * beyond the upper limits would only spread a stream over buffers that are not in the cache. */
enum { FEWEST_AT_ONCE = 2, MOST_AT_ONCE = 16, ENOUGH_BYTES = 2 * PPI_MIB };
/* Several NIC pairs need more bytes under way, so that the fast pairs work ahead while a parcel
 * waits for a slow pair. */
enum { PIPELINE = 4 };

uint64_t ppi_packed_bytes_needed(const struct ppi_arrival *arrival)
{
    const struct ppi_announcement *announced = &arrival->announced;
    bool asks_early = ppi_placer_for(arrival->action, announced) && !announced->offer;
    return asks_early ? ppi_copies_offset(announced) : announced->packed_size;
}

/* Completes the arrival. For a rendezvous, FINISH tells the sender the status, and that its memory
 * is free. */
static void complete(struct ppi_arrival *arrival, pp_status status)
{
    arrival->parcel.status = status;
    arrival->stage = PPI_COMPLETE;
    if (!arrival->announced.offer)
        return;
    const struct ppi_control finish = {
        .kind = PPI_CONTROL_FINISH,
        .offer = arrival->announced.offer,
        .status = status == PP_ERR_ARGUMENT ? PP_ERR_REFUSED : status,
    };
    ppi_outbox_add_control(arrival->peer, &finish);
    /* Send FINISH now, because the handler may take long. */
    ppi_outbox_transmit(arrival->peer);
}

static bool has_turn(const struct ppi_peer *peer, const struct ppi_ahead *ahead)
{
    const uint64_t pairs = (uint64_t)ppi_pair_count(peer);
    return !ahead->blocks_admission &&
           (ahead->transfers < FEWEST_AT_ONCE ||
            (ahead->transfers < MOST_AT_ONCE * pairs &&
             ahead->bytes < ENOUGH_BYTES * (pairs > 1 ? PIPELINE * pairs : 1)));
}

static void admit(struct ppi_arrival *arrival, const struct ppi_ahead *ahead)
{
    pp_port *lane = arrival->peer->lane;
    const struct ppi_announcement *announced = &arrival->announced;
    if (ppi_is_assembling(arrival) && arrival->packed_filled < ppi_packed_bytes_needed(arrival))
        return;
    if (announced->offer && announced->payload_size > lane->job->settings.max_parcel_size &&
        arrival->action->is_user) {
        complete(arrival, PP_ERR_LIMIT);
        return;
    }
    /* The placer is read only now, because the parcel may have come inside pp_start, before the
     * program set a placer. */
    arrival->placer = ppi_placer_for(arrival->action, announced);
    if (announced->offer && (!has_turn(arrival->peer, ahead) || !ppi_budget_admit(arrival)))
        return;

    arrival->stage = PPI_FETCHING_PACKED;
    if (!announced->packed_address)
        return;
    ppi_hold_credits(arrival, 0);
    arrival->packed = ppi_budget_take(lane, announced->packed_size);
    arrival->packed_filled = announced->packed_size; /* This is true by the next stage. */
    if (arrival->packed)
        ppi_fetch_begin(arrival, 0, 1);
    else
        complete(arrival, PP_ERR_MEMORY);
}

static void unpack(struct ppi_arrival *arrival)
{
    /* The payload was found malformed before, and waits for the peer's links to close. */
    if (arrival->chunks)
        return;
    pp_status status = ppi_arrival_unpack(arrival);
    if (status == PP_OK)
        arrival->stage = PPI_UNPLACED;
    else if (status == PP_ERR_MEMORY)
        ppi_peer_lose_for_memory(arrival->peer);
    else
        ppi_peer_lose(arrival->peer, status, "it sent a malformed list of chunks");
}

static void begin_chunks(struct ppi_arrival *arrival)
{
    arrival->stage = PPI_FETCHING_CHUNKS;
    if (arrival->announced.landing_size == 0)
        return;
    /* From here on, the limit on concurrent rendezvous bounds the eager part's memory. */
    ppi_hold_credits(arrival, 0);
    ppi_fetch_begin(arrival, 1, 1 + arrival->parcel.chunk_count);
}

static void place_in_own_memory(struct ppi_arrival *arrival)
{
    if (arrival->announced.landing_size > 0) {
        arrival->landing = ppi_budget_take(arrival->peer->lane, arrival->announced.landing_size);
        if (!arrival->landing) {
            complete(arrival, PP_ERR_MEMORY);
            return;
        }
    }
    ppi_arrival_place(arrival);
    begin_chunks(arrival);
}

static void ask_placer(struct ppi_arrival *arrival)
{
    pp_port *lane = arrival->peer->lane;
    /* The loss handler may have run on another lane, and freed what the placer uses. */
    if (arrival->is_deferred && !ppi_peer_is_active(arrival->peer))
        return;
    const pp_status answer =
        ppi_ask_placer(lane, arrival->action, arrival->placer, &arrival->parcel, arrival->chunks);
    arrival->is_deferred = answer == PP_AGAIN;
    ppi_budget_park(arrival, arrival->is_deferred);
    if (answer == PP_AGAIN) {
        ppi_peer_stall(arrival->peer, ppi_now(lane) + PPI_PLACER_RETRY);
        return;
    }
    arrival->is_placed = answer == PP_OK;
    if (!arrival->is_placed)
        complete(arrival, PP_ERR_REFUSED);
    else if (!ppi_arrival_take_places(arrival))
        complete(arrival, PP_ERR_ARGUMENT);
    else
        begin_chunks(arrival);
}

/* Whether the arrival is a rendezvous that brings the reply to a call that has ended. */
static bool is_unwanted_reply(const struct ppi_arrival *arrival)
{
    return arrival->announced.offer && arrival->action->is_wanted &&
           arrival->stage != PPI_COMPLETE && !ppi_is_assembling(arrival) &&
           !arrival->action->is_wanted(arrival->peer->lane, arrival->announced.call);
}

void ppi_arrival_advance(struct ppi_arrival *arrival, const struct ppi_ahead *ahead)
{
    if (PPI_UNLIKELY(arrival->is_parked) && !arrival->is_deferred)
        ppi_budget_park(arrival, false);
    if (PPI_UNLIKELY(is_unwanted_reply(arrival) ||
                     (arrival->is_declined && arrival->stage != PPI_COMPLETE))) {
        if (!ppi_is_assembling(arrival) && ppi_fetch_abandon(arrival))
            complete(arrival, arrival->is_declined ? PP_ERR_REFUSED : PP_ERR_CANCELED);
        return;
    }
    if (arrival->stage == PPI_ANNOUNCED)
        admit(arrival, ahead);
    if (arrival->stage == PPI_FETCHING_PACKED && ppi_fetch_continue(arrival))
        unpack(arrival);
    if (arrival->stage == PPI_UNPLACED && !arrival->placer)
        place_in_own_memory(arrival);
    if (arrival->stage == PPI_UNPLACED && !ahead->blocks_placer)
        ask_placer(arrival);
    if (arrival->stage == PPI_FETCHING_CHUNKS && !ppi_is_assembling(arrival) &&
        ppi_fetch_continue(arrival))
        complete(arrival, PP_OK);
}

void ppi_arrival_advance_after_loss(struct ppi_arrival *arrival, const struct ppi_ahead *ahead,
                                    bool is_ordered)
{
    struct ppi_peer *peer = arrival->peer;
    bool is_here = !arrival->announced.offer && !ppi_is_assembling(arrival) &&
                   peer->failure == PP_ERR_PEER_LOST;
    bool is_wanted = !peer->lane->job->is_cut_off && !(is_ordered && peer->inbox.has_gap);
    if (is_wanted && (is_here || ppi_arrival_is_complete(arrival))) {
        ppi_arrival_advance(arrival, ahead);
        /* A payload that could not be unpacked stays at that stage, and is given up too. */
        if (!arrival->is_deferred && arrival->stage != PPI_FETCHING_PACKED)
            return;
    }
    if (ppi_fetch_abandon(arrival)) {
        arrival->is_deferred = false;
        if (ppi_is_assembling(arrival))
            peer->inbox.assembling = NULL;
        complete(arrival, peer->failure);
        peer->inbox.has_gap |= is_ordered;
    }
}

void ppi_note_ahead(struct ppi_ahead *ahead, const struct ppi_arrival *arrival)
{
    if (!arrival->announced.offer)
        return;
    ahead->blocks_admission |= arrival->stage == PPI_ANNOUNCED;
    /* An arrival that waits for its placer may wait for long, and must not hold up other
     * arrivals. */
    if (arrival->stage != PPI_UNPLACED && arrival->stage != PPI_ANNOUNCED) {
        ahead->transfers++;
        ahead->bytes += arrival->announced.payload_size;
    }
}
