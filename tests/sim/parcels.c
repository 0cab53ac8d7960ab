/* Sends, places, handles, keeps and answers parcels. Each callback must run once, with a status
 * that is allowed for it. */
#include "tests/sim/parcels.h"

#include <stdlib.h>

#include "tests/sim/faults.h"
#include "tests/sim/heap.h"
#include "tests/sim/payloads.h"
#include "tests/sim/rank.h"
#include "tests/sim/world.h"
#include "tests/test.h"

enum { MAX_HOPS = 2, LONGEST_CHAIN = 40 };

/* The chunks of a post, until its `done` runs. */
struct pending_post {
    struct worker *sender;
    int target;
    struct entry *entry; /* NULL for a reply. */
    struct payload payload;
};

static struct {
    uint64_t replies, refusals, timeouts, cancels, failed_calls;
    uint64_t dropped, broken_placements, late_replies;
} seen;

static bool went_well(struct entry *entry, pp_status status)
{
    entry->lacked_memory |= status == PP_ERR_MEMORY;
    return succeeded(entry->source, entry->target, status);
}

static void end_post(struct pending_post *pending)
{
    for (size_t i = 0; i < pending->payload.chunk_count; i++)
        poison_and_free(pending->payload.chunks[i]);
    world_check(pending->sender->posts-- > 0);
    free(pending);
}

static void on_done(pp_port *lane, pp_status status, void *user)
{
    struct pending_post *pending = user;
    if (!pending->entry)
        succeeded(pp_rank(lane), pending->target, status);
    else if (status != PP_ERR_REFUSED || !pending->entry->is_dropped)
        went_well(pending->entry, status);
    end_post(pending);
}

static pp_done track_post(struct worker *worker, int target, struct entry *entry,
                          const struct payload *payload)
{
    struct pending_post *pending = sim_allocate(sizeof *pending);
    *pending = (struct pending_post){worker, target, entry, *payload};
    worker->posts++;
    return (pp_done){on_done, pending};
}

static void on_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    struct entry *call = user;
    world_check(call->awaits_reply && pp_rank(lane) == call->source);
    call->awaits_reply = false;
    if (reply->status == PP_ERR_CANCELED) {
        world_check(call->is_canceled || faults_have_split_the_job());
        seen.cancels++;
        return;
    }
    world_check(!call->is_canceled);
    if (reply->status == PP_ERR_TIMEOUT) {
        world_check(call->has_deadline);
        seen.timeouts++;
    } else if (reply->status == PP_ERR_REFUSED) {
        world_check(call->outcome == REFUSED || call->is_dropped);
        seen.refusals++;
    } else if (went_well(call, reply->status)) {
        world_check(call->outcome == ANSWERED && payloads_check(reply)->number == call->number);
        seen.replies++;
    } else {
        seen.failed_calls++;
    }
}

static int timeout_of(const struct entry *call)
{
    return call->has_deadline ? (int)world_random(3) : -1;
}

static pp_status send_or_call(pp_port *lane, pp_action action, struct entry *entry, pp_chunk body)
{
    if (entry->outcome == NO_CALL)
        return pp_send(lane, entry->target, action, body.data, body.size);
    pp_call_id id;
    pp_status status = pp_call(lane, entry->target, action, body.data, body.size, timeout_of(entry),
                               on_reply, entry, &id);
    if (status != PP_OK || !world_chance(100))
        return status;
    entry->is_canceled = entry->awaits_reply;
    return pp_cancel(lane, id);
}

static pp_status post(struct worker *worker, pp_port *lane, pp_action action, struct entry *entry,
                      const struct payload *load)
{
    const pp_done done = track_post(worker, entry->target, entry, load);
    const pp_status status = entry->outcome == NO_CALL
                                 ? pp_post(lane, entry->target, action, load->body.data,
                                           load->body.size, load->chunks, load->chunk_count, done)
                                 : pp_post_call(lane, entry->target, action, load->body.data,
                                                load->body.size, load->chunks, load->chunk_count,
                                                done, timeout_of(entry), on_reply, entry, NULL);
    if (status != PP_OK)
        end_post(done.user);
    return status;
}

static bool send_one(struct worker *worker, int lane_index, unsigned hops, int round)
{
    pp_port *lane = pp_lane(worker->port, lane_index);
    const int to = (int)world_random((uint64_t)pp_size(lane));
    const enum kind kind =
        worker->makes_chains || world_chance(600) ? PLAIN : (enum kind)world_random(KINDS);
    const bool is_post = world_chance(kind == PLACED ? 900 : 300);
    const bool is_known_lost = faults_has_heard(worker->rank, to);
    struct entry *entry = ledger_add(worker->rank, to, lane_index, round);
    const struct payload payload = payloads_make(
        (struct payload_header){entry->number, (uint16_t)lane_index, (uint16_t)hops, 0},
        is_post ? world_random(MAX_CHUNKS + 1) : 0);
    entry->outcome = worker->makes_chains || world_chance(800) ? NO_CALL
                     : world_chance(800)                       ? ANSWERED
                                                               : REFUSED;
    entry->awaits_reply = entry->outcome != NO_CALL;
    entry->has_deadline = world_chance(300);
    entry->is_unordered = kind == UNORDERED;
    entry->is_dropped = kind == PLACED && payload.chunk_count > 0 && world_chance(100);

    const pp_status status = is_post
                                 ? post(worker, lane, worker->actions[kind], entry, &payload)
                                 : send_or_call(lane, worker->actions[kind], entry, payload.body);
    poison_and_free(payload.body);
    if (status == PP_AGAIN) {
        ledger_withdraw(entry, lane_index);
        return false;
    }
    if (went_well(entry, status)) {
        world_check(!is_known_lost);
    } else {
        world_check(entry->awaits_reply == (entry->outcome != NO_CALL));
        entry->awaits_reply = false;
    }
    return true;
}

bool parcels_send(struct worker *worker, int lane, int round)
{
    return send_one(worker, lane, 0, round);
}

static struct entry *line_of(const struct worker *worker, const pp_parcel *parcel)
{
    const struct payload_header *header = parcel->data;
    return ledger_find(parcel->source, worker->rank, header->lane, header->number);
}

/* Replies, sometimes on the other lane. A request whose reply cannot be sent is refused in the
 * end. */
static void answer(struct worker *worker, const pp_parcel *request)
{
    const struct payload_header header = *(const struct payload_header *)request->data;
    struct entry *entry = line_of(worker, request);
    if (entry->outcome != ANSWERED)
        return;
    const bool in_callback = worker->in_callback[header.lane];
    pp_port *lane = pp_lane(worker->port, header.lane ^ (in_callback && world_chance(200)));
    const bool is_post = in_callback && world_chance(300);
    const struct payload reply = payloads_make(header, is_post ? world_random(MAX_CHUNKS + 1) : 0);
    const pp_done done = track_post(worker, request->source, NULL, &reply);
    const pp_status status = is_post
                                 ? pp_post_reply(lane, request, reply.body.data, reply.body.size,
                                                 reply.chunks, reply.chunk_count, done)
                                 : pp_reply(lane, request, reply.body.data, reply.body.size);
    if (!is_post || status != PP_OK)
        end_post(done.user);
    if (!succeeded(worker->rank, request->source, status))
        entry->outcome = REFUSED;
    poison_and_free(reply.body);
}

void parcels_release_kept(struct worker *worker, int lane)
{
    for (struct kept_list *kept_list = &worker->kept_lists[lane]; kept_list->count > 0;) {
        const pp_parcel *kept = kept_list->parcels[--kept_list->count];
        payloads_check(kept);
        seen.late_replies += line_of(worker, kept)->outcome == ANSWERED;
        answer(worker, kept);
        pp_release(pp_lane(worker->port, (int)world_random(SIM_LANES)), kept);
    }
}

static void answer_or_keep(struct worker *worker, pp_port *lane, const pp_parcel *parcel)
{
    const pp_parcel *kept = NULL;
    if (world_chance(300))
        succeeded(worker->rank, worker->rank, pp_keep(lane, parcel, &kept));
    struct kept_list *kept_list = &worker->kept_lists[lane != worker->port];
    if (kept && !parcel->context && kept_list->count < MAX_KEPT && world_chance(500) &&
        (kept_list->takes_calls || line_of(worker, parcel)->outcome == NO_CALL)) {
        kept_list->parcels[kept_list->count++] = kept;
        return;
    }
    answer(worker, kept ? kept : parcel);
    pp_release(lane, kept);
}

static unsigned count_follow_ups(const struct worker *worker, const struct payload_header *header)
{
    if (worker->makes_chains)
        return header->hops < LONGEST_CHAIN && header->number < LONGEST_CHAIN
                   ? world_chance(850) + world_chance(150)
                   : 0;
    unsigned count = 0;
    while (header->hops < MAX_HOPS && world_chance(400))
        count++;
    return count;
}

static void on_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    struct worker *worker = user;
    const int index = lane != worker->port;
    world_check(pp_rank(lane) == worker->rank && !worker->in_callback[index]);
    worker->in_callback[index] = true;
    if (succeeded(worker->rank, parcel->source, parcel->status)) {
        const struct payload_header *header = payloads_check(parcel);
        struct entry *entry = line_of(worker, parcel);
        world_check(header->lane == index && !entry->is_dropped);
        ledger_handle(entry, index);
        answer_or_keep(worker, lane, parcel);
        for (unsigned i = count_follow_ups(worker, header); i > 0; i--)
            world_check(send_one(worker, index, header->hops + 1U, entry->round));
    } else {
        world_check(parcel->context);
        seen.broken_placements++;
    }
    for (size_t i = 0; parcel->context && i < parcel->chunk_count; i++)
        poison_and_free(parcel->chunks[i]);
    worker->placements -= parcel->context != NULL;
    worker->in_callback[index] = false;
}

static pp_status place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    struct worker *worker = *context = user;
    struct entry *entry = line_of(worker, parcel);
    if (world_chance(300))
        return PP_AGAIN;
    if (entry->is_dropped) {
        ledger_handle(entry, lane != worker->port);
        seen.dropped++;
        return PP_ERR_REFUSED;
    }
    for (size_t i = 0; i < parcel->chunk_count; i++)
        chunks[i].data = sim_allocate(chunks[i].size + 1);
    worker->placements++;
    return PP_OK;
}

pp_status parcels_register(struct worker *worker)
{
    static const char *const names[KINDS] = {"plain", "placed", "unordered"};
    pp_status status = PP_OK;
    for (int i = 0, first = (int)world_random(KINDS); i < KINDS && status == PP_OK; i++) {
        const int kind = (first + i) % KINDS;
        status = pp_register(worker->port, names[kind], on_parcel, worker, &worker->actions[kind]);
    }
    /* An extra action gives the ranks different numbers for the actions above. */
    if (status == PP_OK && world_chance(500))
        status = pp_register(worker->port, "another", on_parcel, worker, &(pp_action){0});
    if (status == PP_OK)
        status = pp_set_placer(worker->port, worker->actions[PLACED], place);
    return status == PP_OK ? pp_set_unordered(worker->port, worker->actions[UNORDERED]) : status;
}

void parcels_check_coverage(void)
{
    assert_true(seen.replies && seen.refusals && seen.timeouts && seen.cancels);
    assert_true(seen.failed_calls && seen.dropped && seen.broken_placements && seen.late_replies);
}
