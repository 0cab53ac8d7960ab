/* Sends, places, handles, keeps and answers. Each callback must run once, in a way open to it. */
#include "tests/sim/parcels.h"

#include <stdlib.h>

#include "tests/sim/heap.h"
#include "tests/sim/labels.h"
#include "tests/sim/mishaps.h"
#include "tests/sim/rank.h"
#include "tests/sim/world.h"
#include "tests/test.h"

enum { MOST_HOPS = 2, LONGEST_CHAIN = 40 };

/* The chunks of a post, until they are handed back. */
struct loan {
    struct party *lender;
    int borrower;
    struct line *line; /* NULL for a reply. */
    struct payload payload;
};

static struct {
    uint64_t replies, refusals, timeouts, cancels, failed_calls;
    uint64_t dropped, broken_placements, late_replies;
} seen;

static bool went_well(struct line *line, pp_status status)
{
    line->is_void |= status == PP_ERR_MEMORY;
    return succeeded(line->source, line->target, status);
}

static void take_back(struct loan *loan)
{
    for (size_t i = 0; i < loan->payload.chunk_count; i++)
        spoil_and_free(loan->payload.chunks[i]);
    world_check(loan->lender->loans-- > 0);
    free(loan);
}

static void on_done(pp_port *lane, pp_status status, void *user)
{
    struct loan *loan = user;
    if (!loan->line)
        succeeded(pp_rank(lane), loan->borrower, status);
    else if (status != PP_ERR_REFUSED || !loan->line->is_dropped)
        went_well(loan->line, status);
    take_back(loan);
}

static pp_done lend(struct party *party, int borrower, struct line *line,
                    const struct payload *payload)
{
    struct loan *loan = sim_allocate(sizeof *loan);
    *loan = (struct loan){party, borrower, line, *payload};
    party->loans++;
    return (pp_done){on_done, loan};
}

static void on_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    struct line *call = user;
    world_check(call->awaits_reply && pp_rank(lane) == call->source);
    call->awaits_reply = false;
    if (reply->status == PP_ERR_CANCELED) {
        world_check(call->is_canceled || mishaps_have_split_the_job());
        seen.cancels++;
        return;
    }
    world_check(!call->is_canceled);
    if (reply->status == PP_ERR_TIMEOUT) {
        world_check(call->has_deadline);
        seen.timeouts++;
    } else if (reply->status == PP_ERR_REFUSED) {
        world_check(call->fate == REFUSED || call->is_dropped);
        seen.refusals++;
    } else if (went_well(call, reply->status)) {
        world_check(call->fate == ANSWERED && labels_check(reply)->number == call->number);
        seen.replies++;
    } else {
        seen.failed_calls++;
    }
}

static int timeout_of(const struct line *call)
{
    return call->has_deadline ? (int)world_random(3) : -1;
}

static pp_status send_or_call(pp_port *lane, pp_action action, struct line *line, pp_chunk body)
{
    if (line->fate == NO_CALL)
        return pp_send(lane, line->target, action, body.data, body.size);
    pp_call_id id;
    pp_status status = pp_call(lane, line->target, action, body.data, body.size, timeout_of(line),
                               on_reply, line, &id);
    if (status != PP_OK || !world_chance(100))
        return status;
    line->is_canceled = line->awaits_reply;
    return pp_cancel(lane, id);
}

static pp_status post(struct party *party, pp_port *lane, pp_action action, struct line *line,
                      const struct payload *load)
{
    const pp_done done = lend(party, line->target, line, load);
    const pp_status status = line->fate == NO_CALL
                                 ? pp_post(lane, line->target, action, load->body.data,
                                           load->body.size, load->chunks, load->chunk_count, done)
                                 : pp_post_call(lane, line->target, action, load->body.data,
                                                load->body.size, load->chunks, load->chunk_count,
                                                done, timeout_of(line), on_reply, line, NULL);
    if (status != PP_OK)
        take_back(done.user);
    return status;
}

static bool send_one(struct party *party, int lane_index, unsigned hops, int round)
{
    pp_port *lane = pp_lane(party->port, lane_index);
    const int to = (int)world_random((uint64_t)pp_size(lane));
    const enum kind kind =
        party->makes_chains || world_chance(600) ? PLAIN : (enum kind)world_random(KINDS);
    const bool is_post = world_chance(kind == PLACED ? 900 : 300);
    const bool is_known_lost = mishaps_has_heard(party->rank, to);
    struct line *line = ledger_add(party->rank, to, lane_index, round);
    const struct payload payload =
        labels_make((struct label){line->number, (uint16_t)lane_index, (uint16_t)hops, 0},
                    is_post ? world_random(MOST_CHUNKS + 1) : 0);
    line->fate = party->makes_chains || world_chance(800) ? NO_CALL
                 : world_chance(800)                      ? ANSWERED
                                                          : REFUSED;
    line->awaits_reply = line->fate != NO_CALL;
    line->has_deadline = world_chance(300);
    line->is_unordered = kind == UNORDERED;
    line->is_dropped = kind == PLACED && payload.chunk_count > 0 && world_chance(100);

    const pp_status status = is_post ? post(party, lane, party->actions[kind], line, &payload)
                                     : send_or_call(lane, party->actions[kind], line, payload.body);
    spoil_and_free(payload.body);
    if (status == PP_AGAIN) {
        ledger_withdraw(line, lane_index);
        return false;
    }
    if (went_well(line, status)) {
        world_check(!is_known_lost);
    } else {
        world_check(line->awaits_reply == (line->fate != NO_CALL));
        line->awaits_reply = false;
    }
    return true;
}

bool parcels_send(struct party *party, int lane, int round)
{
    return send_one(party, lane, 0, round);
}

static struct line *line_of(const struct party *party, const pp_parcel *parcel)
{
    const struct label *label = parcel->data;
    return ledger_find(parcel->source, party->rank, label->lane, label->number);
}

/* Perhaps by the other lane. A request that could not be answered is refused in the end. */
static void answer(struct party *party, const pp_parcel *request)
{
    const struct label label = *(const struct label *)request->data;
    struct line *line = line_of(party, request);
    if (line->fate != ANSWERED)
        return;
    const bool in_callback = party->in_callback[label.lane];
    pp_port *lane = pp_lane(party->port, label.lane ^ (in_callback && world_chance(200)));
    const bool is_post = in_callback && world_chance(300);
    const struct payload reply = labels_make(label, is_post ? world_random(MOST_CHUNKS + 1) : 0);
    const pp_done done = lend(party, request->source, NULL, &reply);
    const pp_status status = is_post
                                 ? pp_post_reply(lane, request, reply.body.data, reply.body.size,
                                                 reply.chunks, reply.chunk_count, done)
                                 : pp_reply(lane, request, reply.body.data, reply.body.size);
    if (!is_post || status != PP_OK)
        take_back(done.user);
    if (!succeeded(party->rank, request->source, status))
        line->fate = REFUSED;
    spoil_and_free(reply.body);
}

void parcels_clear_shelf(struct party *party, int lane)
{
    for (struct shelf *shelf = &party->shelves[lane]; shelf->count > 0;) {
        const pp_parcel *kept = shelf->parcels[--shelf->count];
        labels_check(kept);
        seen.late_replies += line_of(party, kept)->fate == ANSWERED;
        answer(party, kept);
        pp_release(pp_lane(party->port, (int)world_random(SIM_LANES)), kept);
    }
}

static void answer_or_shelve(struct party *party, pp_port *lane, const pp_parcel *parcel)
{
    const pp_parcel *kept = NULL;
    if (world_chance(300))
        succeeded(party->rank, party->rank, pp_keep(lane, parcel, &kept));
    struct shelf *shelf = &party->shelves[lane != party->port];
    if (kept && !parcel->context && shelf->count < SHELF_ROOM && world_chance(500) &&
        (shelf->takes_calls || line_of(party, parcel)->fate == NO_CALL)) {
        shelf->parcels[shelf->count++] = kept;
        return;
    }
    answer(party, kept ? kept : parcel);
    pp_release(lane, kept);
}

static unsigned count_offspring(const struct party *party, const struct label *label)
{
    if (party->makes_chains)
        return label->hops < LONGEST_CHAIN && label->number < LONGEST_CHAIN
                   ? world_chance(850) + world_chance(150)
                   : 0;
    unsigned count = 0;
    while (label->hops < MOST_HOPS && world_chance(400))
        count++;
    return count;
}

static void on_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    struct party *party = user;
    const int index = lane != party->port;
    world_check(pp_rank(lane) == party->rank && !party->in_callback[index]);
    party->in_callback[index] = true;
    if (succeeded(party->rank, parcel->source, parcel->status)) {
        const struct label *label = labels_check(parcel);
        struct line *line = line_of(party, parcel);
        world_check(label->lane == index && !line->is_dropped);
        ledger_handle(line, index);
        answer_or_shelve(party, lane, parcel);
        for (unsigned i = count_offspring(party, label); i > 0; i--)
            world_check(send_one(party, index, label->hops + 1U, line->round));
    } else {
        world_check(parcel->context);
        seen.broken_placements++;
    }
    for (size_t i = 0; parcel->context && i < parcel->chunk_count; i++)
        spoil_and_free(parcel->chunks[i]);
    party->placements -= parcel->context != NULL;
    party->in_callback[index] = false;
}

static pp_status place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    struct party *party = *context = user;
    struct line *line = line_of(party, parcel);
    if (world_chance(300))
        return PP_AGAIN;
    if (line->is_dropped) {
        ledger_handle(line, lane != party->port);
        seen.dropped++;
        return PP_ERR_REFUSED;
    }
    for (size_t i = 0; i < parcel->chunk_count; i++)
        chunks[i].data = sim_allocate(chunks[i].size + 1);
    party->placements++;
    return PP_OK;
}

pp_status parcels_register(struct party *party)
{
    static const char *const names[KINDS] = {"plain", "placed", "unordered"};
    pp_status status = PP_OK;
    for (int i = 0, first = (int)world_random(KINDS); i < KINDS && status == PP_OK; i++) {
        const int kind = (first + i) % KINDS;
        status = pp_register(party->port, names[kind], on_parcel, party, &party->actions[kind]);
    }
    /* So that the ranks have different numbers for the actions above. */
    if (status == PP_OK && world_chance(500))
        status = pp_register(party->port, "another", on_parcel, party, &(pp_action){0});
    if (status == PP_OK)
        status = pp_set_placer(party->port, party->actions[PLACED], place);
    return status == PP_OK ? pp_set_unordered(party->port, party->actions[UNORDERED]) : status;
}

void parcels_check_coverage(void)
{
    assert_true(seen.replies && seen.refusals && seen.timeouts && seen.cancels);
    assert_true(seen.failed_calls && seen.dropped && seen.broken_placements && seen.late_replies);
}
