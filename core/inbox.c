/* Takes each arrival through its stages, and hands them over in order.
 *
 * Everything that waits here withholds credits from the peer, which is what bounds it. */
#include "core/inbox.h"

#include "core/budget.h"
#include "core/deliver.h"
#include "core/error.h"
#include "core/fetch.h"
#include "core/keep.h"
#include "core/outbox.h"
#include "core/route.h"
#include "core/units.h"

/* Two rendezvous at once hide the round trip between them. Beyond these bounds, more would only
 * spread a stream over buffers that are not in the cache. */
enum { FEWEST_AT_ONCE = 2, MOST_AT_ONCE = 16, ENOUGH_BYTES = 2 * PPI_MIB };
/* Several NIC pairs need more: the fast ones work ahead while a parcel waits for a slow one. */
enum { PIPELINE = 4 };
#define PLACER_RETRY (2 * PPI_MILLISECOND)

/* What lies ahead of an arrival in its list. */
struct ahead {
    unsigned transfers;
    uint64_t bytes;
    bool blocks_admission;
    bool blocks_placer;
    bool has_deferred_head; /* One is enough: each takes the budget further past its bound. */
};

static void hold_credits(struct ppi_arrival *arrival, uint32_t credits)
{
    arrival->peer->receipt.held += credits - arrival->credits;
    arrival->credits = credits;
}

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
        hold_credits(arrival, 1);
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
    /* A rendezvous holds a credit only while it waits for its turn. */
    if (announced->head_address)
        hold_credits(arrival, 1);
    else
        peer->receipt.pushing = arrival;
    return true;
}

/* How much of a pushed head must be here before its parcel can move on. A placer is asked as soon
 * as it can be, which saves the chunks a copy. */
static uint64_t enough_of(const struct ppi_arrival *arrival)
{
    const struct ppi_announcement *announced = &arrival->announced;
    bool asks_early = arrival->action->placer && announced->chunk_count > 0 && !announced->offer;
    return asks_early ? ppi_copies_offset(announced) : announced->head_size;
}

size_t ppi_inbox_take_pushed(struct ppi_peer *peer, const uint8_t *bytes, size_t size)
{
    struct ppi_arrival *arrival = peer->receipt.pushing;
    const uint64_t head_size = arrival->announced.head_size, enough = enough_of(arrival);
    size = ppi_min(size, head_size - arrival->head_filled);
    size_t first = 0;
    if (arrival->head_filled < enough && enough < head_size &&
        arrival->head_filled + size >= enough) {
        first = enough - arrival->head_filled;
        ppi_arrival_fill(arrival, bytes, first);
        ppi_inbox_advance(peer);
    }
    ppi_arrival_fill(arrival, bytes + first, size - first);

    /* Until it is whole it leaves half the window open, or its own rest could never come. */
    uint32_t window = peer->receipt.window;
    bool is_whole = arrival->head_filled == head_size;
    hold_credits(arrival, (uint32_t)ppi_min(arrival->head_filled / PPI_FRAME_SIZE + 1,
                                            is_whole ? window : window / 2));
    if (is_whole)
        peer->receipt.pushing = NULL;
    return size;
}

static bool is_being_pushed(const struct ppi_arrival *arrival)
{
    return arrival == arrival->peer->receipt.pushing;
}

static bool is_over(const struct ppi_arrival *arrival)
{
    return arrival->stage == PPI_COMPLETE && !is_being_pushed(arrival);
}

/* Tells the sender that its memory is free, and what became of it. */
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
    /* Now, because the handler may take long. */
    ppi_outbox_transmit(arrival->peer);
}

static bool has_turn(const struct ppi_peer *peer, const struct ahead *ahead)
{
    const uint64_t pairs = (uint64_t)peer->pair_count;
    return !ahead->blocks_admission &&
           (ahead->transfers < FEWEST_AT_ONCE ||
            (ahead->transfers < MOST_AT_ONCE * pairs &&
             ahead->bytes < ENOUGH_BYTES * (pairs > 1 ? PIPELINE * pairs : 1)));
}

static void admit(struct ppi_arrival *arrival, const struct ahead *ahead)
{
    pp_port *lane = arrival->peer->lane;
    const struct ppi_announcement *announced = &arrival->announced;
    if (is_being_pushed(arrival) && arrival->head_filled < enough_of(arrival))
        return;
    if (announced->offer && announced->payload_size > lane->job->settings.max_parcel_size &&
        arrival->action->is_programs) {
        complete(arrival, PP_ERR_LIMIT);
        return;
    }
    /* Not when it came, which may have been inside pp_start, before the program set a placer. */
    arrival->placer = announced->chunk_count > 0 ? arrival->action->placer : NULL;
    if (arrival->placer && announced->head_address && ahead->has_deferred_head)
        return;
    if (announced->offer && (!has_turn(arrival->peer, ahead) || !ppi_budget_admit(arrival)))
        return;

    arrival->stage = PPI_FETCHING_HEAD;
    if (!announced->head_address)
        return;
    hold_credits(arrival, 0);
    arrival->head = ppi_budget_take(lane, announced->head_size);
    arrival->head_filled = announced->head_size; /* By the next stage. */
    if (arrival->head)
        ppi_fetch_begin(arrival, 0, 1);
    else
        complete(arrival, PP_ERR_MEMORY);
}

static void unpack(struct ppi_arrival *arrival)
{
    pp_status status = ppi_arrival_unpack(arrival);
    if (status == PP_OK)
        arrival->stage = PPI_UNPLACED;
    else if (status == PP_ERR_MEMORY)
        ppi_peer_lose_for_memory(arrival->peer);
    else
        ppi_peer_lose(arrival->peer, ppi_fail(status, "it sent a malformed list of chunks"));
}

static void begin_chunks(struct ppi_arrival *arrival)
{
    arrival->stage = PPI_FETCHING_CHUNKS;
    if (arrival->announced.landing_size == 0)
        return;
    /* What was pushed is now bounded by the number of transfers at once. */
    hold_credits(arrival, 0);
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
    void *context = NULL;
    ppi_begin_action(lane, arrival->action);
    pp_status answer =
        arrival->placer(lane, &arrival->parcel, arrival->chunks, &context, arrival->action->user);
    ppi_end_action(lane, arrival->action);
    ppi_budget_defer(arrival, answer == PP_AGAIN);
    if (answer == PP_AGAIN) {
        ppi_peer_stall(arrival->peer, ppi_now(lane) + PLACER_RETRY);
        return;
    }
    arrival->is_placed = answer == PP_OK;
    arrival->parcel.context = context;
    if (!arrival->is_placed)
        complete(arrival, PP_ERR_REFUSED);
    else if (!ppi_arrival_take_places(arrival))
        complete(arrival, PP_ERR_ARGUMENT);
    else
        begin_chunks(arrival);
    /* The program may be waiting to see a parcel refused, which no handler will show it. */
    lane->events += !arrival->is_placed;
}

static void move_on(struct ppi_arrival *arrival, const struct ahead *ahead)
{
    if (arrival->stage == PPI_ANNOUNCED)
        admit(arrival, ahead);
    if (arrival->stage == PPI_FETCHING_HEAD && ppi_fetch_continue(arrival))
        unpack(arrival);
    if (arrival->stage == PPI_UNPLACED && !arrival->placer)
        place_in_own_memory(arrival);
    if (arrival->stage == PPI_UNPLACED && !ahead->blocks_placer)
        ask_placer(arrival);
    if (arrival->stage == PPI_FETCHING_CHUNKS && !is_being_pushed(arrival) &&
        ppi_fetch_continue(arrival))
        complete(arrival, PP_OK);
}

/* What came whole from a lost peer is still handled, as far as the order allows. */
static void move_on_after_loss(struct ppi_arrival *arrival, const struct ahead *ahead,
                               bool is_ordered)
{
    struct ppi_peer *peer = arrival->peer;
    bool is_here =
        !arrival->announced.offer && !is_being_pushed(arrival) && peer->failure == PP_ERR_PEER_LOST;
    bool is_wanted = !peer->lane->job->is_cut_off && !(is_ordered && peer->has_gap);
    if (is_wanted && (is_here || is_over(arrival))) {
        move_on(arrival, ahead);
    } else if (ppi_fetch_abandon(arrival)) {
        if (is_being_pushed(arrival))
            peer->receipt.pushing = NULL;
        complete(arrival, peer->failure);
        peer->has_gap |= is_ordered;
    }
}

static void hand_over(struct ppi_arrival *arrival)
{
    struct ppi_peer *peer = arrival->peer;
    ppi_list_remove(&arrival->node);
    ppi_deliver_arrival(arrival);
    hold_credits(arrival, 0);
    ppi_budget_release(arrival);
    if (arrival->is_kept)
        ppi_keep_drop(peer->lane, &arrival->parcel);
    else
        ppi_arrival_free(arrival, &peer->lane->pool);
}

static void note_ahead(struct ahead *ahead, const struct ppi_arrival *arrival)
{
    if (!arrival->announced.offer)
        return;
    ahead->blocks_admission |=
        arrival->stage == PPI_ANNOUNCED && !(arrival->placer && ahead->has_deferred_head);
    ahead->has_deferred_head |= arrival->is_deferred && arrival->charge > 0;
    /* One that waits for its placer may wait for long, and is no reason for others to. */
    if (arrival->stage != PPI_UNPLACED && arrival->stage != PPI_ANNOUNCED) {
        ahead->transfers++;
        ahead->bytes += arrival->announced.payload_size;
    }
}

static void advance_unordered(struct ppi_peer *peer, bool is_cut)
{
    struct ahead ahead = {0};
    PPI_EACH (struct ppi_arrival, arrival, &peer->unordered) {
        if (ppi_is_too_early(peer, arrival->action))
            continue;
        if (is_cut)
            move_on_after_loss(arrival, &ahead, false);
        else
            move_on(arrival, &ahead);
        if (is_over(arrival))
            hand_over(arrival);
        else
            note_ahead(&ahead, arrival);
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
    struct ahead ahead = {0};
    PPI_EACH (struct ppi_arrival, arrival, &peer->ordered) {
        /* A placer may rely on what earlier handlers did, but for those of its own stream. */
        const struct ppi_arrival *first = ppi_list_first(&peer->ordered);
        ahead.blocks_placer |= arrival->action != first->action;
        if (is_cut)
            move_on_after_loss(arrival, &ahead, true);
        else
            move_on(arrival, &ahead);

        if (arrival == first && is_over(arrival)) {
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
        note_ahead(&ahead, arrival);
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
