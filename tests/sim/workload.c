/* Each lane of each rank sends numbered parcels of every shape, and handlers send more. A ledger
 * outside the ranks checks that each is handled once, in order, intact, on its own lane. Some are
 * calls, and each of those must end once, in a way that was open to it. */
#include "tests/sim/workload.h"

#include <stdio.h>
#include <stdlib.h>

#include "core/units.h"
#include "tests/sim/collectives.h"
#include "tests/sim/link.h"
#include "tests/sim/rank.h"
#include "tests/sim/world.h"

enum {
    MOST_RANKS = 6,
    ROUNDS = 2,
    SENDS = 30,
    MOST_HOPS = 2,
    MOST_CHUNKS = 4,
    MOST_NUMBERS = 2048
};
enum kind { PLAIN, PLACED, UNORDERED, KINDS };
enum fate { NO_CALL, ANSWERED, REFUSED };

/* Opens every body. The bytes after it, and the chunks, follow from it. */
struct label {
    uint32_t number;
    uint8_t lane, hops;
    uint16_t fate;
    uint64_t total_size;
};

struct call {
    struct coverage *coverage;
    uint32_t number;
    uint8_t fate, times_ended;
    bool has_deadline, is_canceled;
};

/* From one lane of one rank to another rank. */
struct stream {
    uint32_t sent, next_ordered;
    bool is_unordered[MOST_NUMBERS];
    uint8_t round[MOST_NUMBERS], times_handled[MOST_NUMBERS];
    struct call calls[MOST_NUMBERS];
};

struct rank {
    struct run *run;
    pp_port *port;
    int rank, round;
    pp_action actions[KINDS];
    int lanes_sending, lanes_busy;
    unsigned posts_pending;
    bool in_callback[SIM_LANES];
};

struct run {
    struct network network;
    struct coverage *coverage;
    int size;
    uint64_t collectives[ROUNDS][SIM_LANES];
    struct rank ranks[MOST_RANKS];
    struct stream streams[MOST_RANKS][MOST_RANKS][SIM_LANES];
};

/* The chunks of a post, until they are handed back. */
struct loan {
    struct rank *lender;
    size_t count;
    pp_chunk chunks[MOST_CHUNKS];
};

static uint8_t byte_at(const struct label *label, size_t part, size_t offset)
{
    return (uint8_t)(label->number * 31 + part * 7 + offset + (offset >> 8));
}

static void *make_part(const struct label *label, size_t part, size_t size)
{
    uint8_t *bytes = sim_allocate(size + 1);
    for (size_t i = 0; i < size; i++)
        bytes[i] = byte_at(label, part, i);
    return bytes;
}

static void check_part(const struct label *label, size_t part, pp_chunk bytes, size_t from)
{
    for (size_t i = from; i < bytes.size; i++)
        world_check(((const uint8_t *)bytes.data)[i] == byte_at(label, part, i));
}

static void spoil_and_free(pp_chunk part)
{
    memset((void *)part.data, 0xdd, part.size);
    free((void *)part.data);
}

static size_t random_size(void)
{
    uint64_t kind = world_random(20);
    return kind < 8    ? 8
           : kind < 13 ? world_random(200)
           : kind < 16 ? 3950 + world_random(200)
           : kind < 18 ? world_random(16 * PPI_KIB)
                       : world_random(40 * PPI_KIB);
}

static void take_back(struct loan *loan)
{
    for (size_t i = 0; i < loan->count; i++)
        spoil_and_free(loan->chunks[i]);
    loan->lender->posts_pending--;
    free(loan);
}

static void on_done(pp_port *lane, pp_status status, void *loan)
{
    (void)lane;
    world_ok(status);
    take_back(loan);
}

static void on_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    (void)lane;
    struct call *call = user;
    world_check(call->times_ended++ == 0);
    world_check((reply->status == PP_ERR_CANCELED) == call->is_canceled);
    if (reply->status == PP_ERR_CANCELED) {
        call->coverage->cancels++;
    } else if (reply->status == PP_ERR_TIMEOUT) {
        world_check(call->has_deadline);
        call->coverage->timeouts++;
    } else if (reply->status == PP_ERR_REFUSED) {
        world_check(call->fate == REFUSED);
        call->coverage->refusals++;
    } else {
        world_ok(reply->status);
        const struct label *label = reply->data;
        world_check(call->fate == ANSWERED && label->number == call->number &&
                    label->total_size == reply->size);
        check_part(label, 0, (pp_chunk){reply->data, reply->size}, sizeof *label);
        call->coverage->replies++;
    }
}

static int timeout_of(const struct call *call)
{
    return call->has_deadline ? (int)world_random(3) : -1;
}

static pp_status call_and_perhaps_cancel(pp_port *lane, int to, pp_action action, pp_chunk body,
                                         struct call *call)
{
    pp_call_id id;
    pp_status status =
        pp_call(lane, to, action, body.data, body.size, timeout_of(call), on_reply, call, &id);
    if (status != PP_OK || !world_chance(100))
        return status;
    call->is_canceled = call->times_ended == 0;
    return pp_cancel(lane, id);
}

/* `call` is NULL for a plain parcel. */
static pp_status post(struct rank *rank, pp_port *lane, int to, pp_action action, pp_chunk body,
                      struct call *call)
{
    struct label *label = (void *)body.data;
    struct loan *loan = sim_allocate(sizeof *loan);
    *loan = (struct loan){.lender = rank, .count = world_random(MOST_CHUNKS + 1)};
    for (size_t i = 0; i < loan->count; i++) {
        size_t size = random_size();
        loan->chunks[i] = (pp_chunk){make_part(label, 1 + i, size), size};
        label->total_size += size;
    }
    rank->posts_pending++;
    const pp_done done = {on_done, loan};
    pp_status status =
        call ? pp_post_call(lane, to, action, body.data, body.size, loan->chunks, loan->count, done,
                            timeout_of(call), on_reply, call, NULL)
             : pp_post(lane, to, action, body.data, body.size, loan->chunks, loan->count, done);
    if (status != PP_OK)
        take_back(loan);
    return status;
}

static pp_status send_one(struct rank *rank, int lane_index, unsigned hops, int round)
{
    int to = (int)world_random((uint64_t)rank->run->size);
    enum kind kind = world_chance(600) ? PLAIN : (enum kind)world_random(KINDS);
    struct stream *stream = &rank->run->streams[rank->rank][to][lane_index];
    size_t size = sizeof(struct label) + random_size();
    const uint8_t fate = world_chance(800) ? NO_CALL : world_chance(800) ? ANSWERED : REFUSED;
    const struct label label = {stream->sent++, (uint8_t)lane_index, (uint8_t)hops, fate, size};
    world_check(label.number < MOST_NUMBERS);
    stream->is_unordered[label.number] = kind == UNORDERED;
    stream->round[label.number] = (uint8_t)round;
    struct call *call = &stream->calls[label.number];
    *call =
        (struct call){rank->run->coverage, label.number, fate, .has_deadline = world_chance(300)};

    const pp_chunk body = {memcpy(make_part(&label, 0, size), &label, sizeof label), size};
    pp_port *lane = pp_lane(rank->port, lane_index);
    const pp_action action = rank->actions[kind];
    pp_status status = world_chance(kind == PLACED ? 900 : 300)
                           ? post(rank, lane, to, action, body, fate == NO_CALL ? NULL : call)
                       : fate == NO_CALL ? pp_send(lane, to, action, body.data, size)
                                         : call_and_perhaps_cancel(lane, to, action, body, call);
    stream->sent -= status == PP_AGAIN;
    spoil_and_free(body);
    return status;
}

static void enter_in_ledger(struct stream *stream, uint32_t number)
{
    world_check(number < stream->sent);
    world_check(stream->times_handled[number]++ == 0);
    if (stream->is_unordered[number])
        return;
    while (stream->is_unordered[stream->next_ordered])
        stream->next_ordered++;
    world_check(number == stream->next_ordered++);
}

/* Perhaps with the kept request, and perhaps by the other lane. */
static void meet_fate(struct rank *rank, const pp_parcel *request)
{
    struct label label = *(const struct label *)request->data;
    pp_port *lane = pp_lane(rank->port, world_chance(200) ? 1 - label.lane : label.lane);
    const pp_parcel *kept = NULL;
    if (world_chance(300))
        world_ok(pp_keep(lane, request, &kept));
    if (label.fate == ANSWERED) {
        label.total_size = sizeof label + random_size();
        const pp_chunk reply = {
            memcpy(make_part(&label, 0, label.total_size), &label, sizeof label), label.total_size};
        world_ok(pp_reply(lane, kept ? kept : request, reply.data, reply.size));
        spoil_and_free(reply);
    }
    pp_release(lane, kept);
}

static void on_parcel(pp_port *lane, const pp_parcel *parcel, void *user)
{
    struct rank *rank = user;
    world_ok(parcel->status);
    world_check(parcel->size >= sizeof(struct label) && (uintptr_t)parcel->data % 8 == 0);
    const struct label *label = parcel->data;
    world_check(lane == pp_lane(rank->port, label->lane) && pp_rank(lane) == rank->rank);
    world_check(!rank->in_callback[label->lane]);
    rank->in_callback[label->lane] = true;

    struct stream *stream = &rank->run->streams[parcel->source][rank->rank][label->lane];
    enter_in_ledger(stream, label->number);
    check_part(label, 0, (pp_chunk){parcel->data, parcel->size}, sizeof *label);
    uint64_t total_size = parcel->size;
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        check_part(label, 1 + i, parcel->chunks[i], 0);
        total_size += parcel->chunks[i].size;
        if (parcel->context)
            spoil_and_free(parcel->chunks[i]);
    }
    world_check(total_size == label->total_size);

    if (label->fate != NO_CALL)
        meet_fate(rank, parcel);
    while (label->hops < MOST_HOPS && world_chance(400))
        world_ok(send_one(rank, label->lane, label->hops + 1U, stream->round[label->number]));
    rank->in_callback[label->lane] = false;
}

static pp_status place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)lane;
    if (world_chance(300))
        return PP_AGAIN;
    for (size_t i = 0; i < parcel->chunk_count; i++)
        chunks[i].data = sim_allocate(chunks[i].size + 1);
    *context = user;
    return PP_OK;
}

static void work_on_lane(struct rank *rank, int index)
{
    pp_port *lane = pp_lane(rank->port, index);
    for (int i = 0; i < SENDS; i++) {
        pp_status status;
        while ((status = send_one(rank, index, 0, rank->round)) == PP_AGAIN)
            world_ok(pp_wait(lane, -1));
        world_ok(status);
        if (world_chance(100))
            pp_progress(lane);
        if (world_chance(30))
            world_ok(pp_flush(lane));
        if (world_chance(200))
            world_sleep(world_random(200 * PPI_MICROSECOND));
    }
    run_collective(lane, rank->run->collectives[rank->round][index]);

    /* Another rank may need this lane to move, until pp_quiesce takes over. */
    rank->lanes_sending--;
    pp_wake(pp_lane(rank->port, 1 - index));
    while (rank->lanes_sending > 0)
        world_ok(pp_wait(lane, -1));
    rank->lanes_busy--;
}

static void work_on_second_lane(void *rank)
{
    work_on_lane(rank, 1);
}

static uint64_t when_lanes_are_done(void *rank)
{
    return ((struct rank *)rank)->lanes_busy ? PPI_NEVER : 0;
}

/* Other ranks may be in the next round by now. */
static void check_round_is_over(const struct run *run, int round)
{
    for (const struct stream *stream = run->streams[0][0],
                             *end = stream + sizeof run->streams / sizeof *stream;
         stream < end; stream++)
        for (uint32_t number = 0; number < stream->sent; number++)
            world_check(
                stream->round[number] > round ||
                (stream->times_handled[number] == 1 &&
                 stream->calls[number].times_ended == (stream->calls[number].fate != NO_CALL)));
}

static void register_actions(struct rank *rank)
{
    static const char *const names[KINDS] = {"plain", "placed", "unordered"};
    for (int i = 0, first = (int)world_random(KINDS); i < KINDS; i++) {
        int kind = (first + i) % KINDS;
        world_ok(pp_register(rank->port, names[kind], on_parcel, rank, &rank->actions[kind]));
    }
    /* So that the ranks have different numbers for the actions above. */
    if (world_chance(500))
        world_ok(pp_register(rank->port, "another", on_parcel, rank, &(pp_action){0}));
    world_ok(pp_set_placer(rank->port, rank->actions[PLACED], place));
    world_ok(pp_set_unordered(rank->port, rank->actions[UNORDERED]));
}

static void run_rank(void *argument)
{
    struct rank *rank = argument;
    register_actions(rank);
    rank_start(rank->port, rank->rank, rank->run->size);
    for (;; rank->round++) {
        rank->lanes_sending = rank->lanes_busy = SIM_LANES;
        world_spawn(work_on_second_lane, rank);
        work_on_lane(rank, 0);
        world_wait(when_lanes_are_done, rank);
        if (rank->round == ROUNDS - 1)
            break;
        world_ok(pp_quiesce(rank->port));
        check_round_is_over(rank->run, rank->round);
    }

    struct coverage *coverage = rank->run->coverage;
    coverage->parcels += rank_counter(rank->port, "parcels_handled");
    coverage->pushed += rank_counter(rank->port, "pushed_sent");
    coverage->rendezvous += rank_counter(rank->port, "rendezvous_sent");
    coverage->credit_stalls += rank_counter(rank->port, "credit_stalls");
    coverage->failovers += rank_counter(rank->port, "failovers");
    rank_close(rank->port);
    check_round_is_over(rank->run, rank->round);
    world_check(rank->posts_pending == 0);
}

static const char *one_of(const char *a, const char *b, const char *c)
{
    const char *choices[] = {"", a, b, c};
    return choices[world_random(4)];
}

/* Each rank has its own, as they need not agree. */
static void choose_settings(char *text, size_t size)
{
    const char *window = one_of("credit_window=4K", "credit_window=12K", "credit_window=64K");
    const char *budget = one_of("receive_budget=4K", "receive_budget=128K", "");
    const char *threshold =
        one_of("rendezvous_threshold=1", "rendezvous_threshold=4K", "rendezvous_threshold=64K");
    snprintf(text, size, "%s %s %s %s", window, budget, threshold, one_of("coalesce=off", "", ""));
}

const char *workload_run(uint64_t seed, struct coverage *coverage)
{
    world_begin(seed);
    struct run *run = sim_allocate(sizeof *run);
    run->coverage = coverage;
    run->size = 1 + (int)world_random(MOST_RANKS);
    for (int i = 0; i < ROUNDS * SIM_LANES; i++)
        run->collectives[i / SIM_LANES][i % SIM_LANES] = world_random(UINT32_MAX);
    network_shape_at_random(&run->network, run->size);
    for (int i = 0; i < run->size; i++) {
        char settings[200];
        choose_settings(settings, sizeof settings);
        run->ranks[i] = (struct rank){run, rank_open(&run->network, i, settings), .rank = i};
        world_spawn(run_rank, &run->ranks[i]);
    }

    const char *failure = world_run();
    coverage->frames_lost += run->network.frames_lost;
    coverage->frames_repeated += run->network.frames_repeated;
    coverage->late_writes += run->network.late_writes;
    free(run);
    return failure;
}
