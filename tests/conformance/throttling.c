/* A caller whose replies are backed up is held back itself, and nobody else is. */
#include "harness/asking.h"

/* A quarter of max_backlog is the most that throttling allows. */
#define SMALL_BACKLOG "max_backlog=8M lanes=2"

enum way { PLAIN, POSTED, RELAYED, RELAYED_POST, UNORDERED, WITH_CHUNK, LARGE_UNORDERED, WAYS };

static char bytes[MIB];
static const size_t reply_sizes[] = {4000, 60 * KIB, MIB};
static pp_action fetch, fetch_unordered;
/* Bytes of replies that a handler has given, and whose `on_reply` has yet to run, for each caller.
 */
#define waiting_for(caller) shared[caller]
static long most_waiting;
static uint64_t answered, served;

struct request {
    uint64_t number, reply_size, way;
};

HANDLER(serve)
{
    const struct request *request = parcel->data;
    const size_t size = request->reply_size;
    const long waiting = atomic_fetch_add(&waiting_for(parcel->source), (long)size) + (long)size;
    most_waiting = waiting > most_waiting ? waiting : most_waiting;
    served++;
    pp_port *by = pp_lane(port, request->way == RELAYED || request->way == RELAYED_POST);
    if (request->way == POSTED || request->way == RELAYED_POST) {
        ok(pp_post_reply(by, parcel, &request->number, 8, &(pp_chunk){bytes, size - 8}, 1,
                         (pp_done){0}));
    } else {
        memcpy(bytes, &request->number, 8);
        ok(pp_reply(by, parcel, bytes, size));
    }
}

/* `user` is not NULL if the replies must come in the order of their calls. */
HANDLER(take_reply)
{
    check_ok(parcel->status);
    if (user)
        assert_int_equal(*(const uint64_t *)parcel->data, answered);
    answered++;
    waiting_for(rank) -= (long)(parcel->size + (parcel->chunk_count ? parcel->chunks[0].size : 0));
}

static void begin(void)
{
    fetch = action_named("fetch", serve);
    fetch_unordered = action_named("fetch unordered", serve);
    ok(pp_set_unordered(port, fetch_unordered));
    start_linked();
}

static void call(int to, struct request request)
{
    static const char filler[300 * KIB];
    const bool is_unordered = request.way == UNORDERED || request.way == LARGE_UNORDERED;
    const pp_action action = is_unordered ? fetch_unordered : fetch;
    void *const is_ordered = is_unordered ? NULL : &answered;
    if (request.way != WITH_CHUNK && request.way != LARGE_UNORDERED) {
        ok(pp_call(port, to, action, &request, sizeof request, -1, take_reply, is_ordered, NULL));
        return;
    }
    /* Rendezvous lie among the other requests, and take of the budget while they wait. */
    const pp_chunk chunk = {filler, request.number % 16 ? 8 : sizeof filler};
    pp_status status;
    while ((status = pp_post_call(port, to, action, &request, sizeof request, &chunk, 1,
                                  (pp_done){0}, -1, take_reply, is_ordered, NULL)) == PP_AGAIN)
        ok(pp_wait(port, -1));
    check_ok(status);
}

static void flood(int to, uint64_t count, size_t reply_size, enum way way)
{
    for (uint64_t i = 0; i < count; i++)
        call(to, (struct request){i, reply_size, way});
}

/* A rank whose `to` is negative only serves. */
static void flood_in_every_way(int to)
{
    begin();
    for (enum way way = 0; way < WAYS; way++) {
        for (size_t i = 0; i < COUNT_OF(reply_sizes); i++) {
            const uint64_t count = to < 0 ? 0 : (is_small ? 9 : 16) * MIB / reply_sizes[i];
            if (is_small && i != way % COUNT_OF(reply_sizes))
                continue;
            answered = 0;
            flood(to, count, reply_sizes[i], way);
            ok(pp_quiesce(port));
            assert_int_equal(answered, count);
            assert_in_range(most_waiting, 0, 6 * MIB);
            meet_making_progress();
            renew_deadline();
        }
    }
}

TEST(flood_of_calls_is_held_back_however_it_is_answered, .ranks = 2, .settings = SMALL_BACKLOG)
{
    flood_in_every_way(rank == 0 ? 1 : -1);
}

TEST(ranks_that_flood_each_other_are_held_back_and_finish, .ranks = UP_TO(2),
     .settings = SMALL_BACKLOG " receive_budget=1M")
{
    flood_in_every_way(last - rank);
}

TEST(ring_of_floods_is_held_back_and_finishes, .ranks = 3, .settings = SMALL_BACKLOG)
{
    flood_in_every_way((rank + 1) % ranks);
}

/* The calls fill the window, so the replies have no credit but that of the bypass. */
TEST(ranks_that_flood_each_other_through_the_smallest_queues_finish, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES " max_backlog=256K")
{
    begin();
    const uint64_t count = SCALED(1000);
    flood(last - rank, count, 6000, PLAIN);
    await(answered == count);
    assert_in_range(most_waiting, 0, 256 * KIB);
}

TEST(default_settings_bound_the_replies_that_wait, .ranks = 2)
{
    begin();
    const uint64_t count = rank == 0 ? (is_small ? 400 : 2000) : 0;
    flood(1, count, 64 * KIB, PLAIN);
    ok(pp_quiesce(port));
    assert_int_equal(answered, count);
    assert_in_range(most_waiting, 0, 20 * MIB);
}

/* Together their replies pass max_backlog, though each has only one or two waiting. */
TEST(callers_that_stop_reading_do_not_get_another_refused, .ranks = 5, .settings = "max_backlog=2M")
{
    enum { SERVER, CLIENT, CALLS = 20 };
    begin();
    if (rank > CLIENT) {
        flood(SERVER, CALLS, MIB, PLAIN);
        ok(pp_flush(port));
    }
    if (rank == SERVER)
        await(waiting_for(2) > 0 && waiting_for(3) > 0 && waiting_for(4) > 0);
    meet();
    if (rank == CLIENT) {
        for (uint64_t i = 0; i < CALLS; i++) {
            call(SERVER, (struct request){i, reply_sizes[i % COUNT_OF(reply_sizes)], PLAIN});
            await(answered == i + 1);
        }
        shared[ranks] = true;
    }
    if (rank == SERVER) {
        poll_until(shared[ranks]);
        assert_int_equal(served, CALLS + 3);
    }
    meet();
    ok(pp_quiesce(port));
    assert_int_equal(answered, rank == SERVER ? 0 : CALLS);
}

static uint64_t parcels_back;

HANDLER(send_much_and_reply_little)
{
    const long waiting = atomic_fetch_add(&waiting_for(parcel->source), (long)size_by_path[1]) +
                         (long)size_by_path[1];
    most_waiting = waiting > most_waiting ? waiting : most_waiting;
    ok(pp_send(lane, parcel->source, *(const pp_action *)parcel->data, bytes, size_by_path[1]));
    ok(pp_reply(lane, parcel, NULL, 0));
}

HANDLER(take_parcel_back)
{
    waiting_for(rank) -= (long)size_by_path[1];
    parcels_back++;
}

TEST(calls_whose_handlers_send_are_held_back_and_finish, .ranks = 2, .settings = SMALL_BACKLOG)
{
    const pp_action action = action_named("send back", send_much_and_reply_little);
    const pp_action back = action_named("back", take_parcel_back);
    const int count = (int)((is_small ? 9 : 24) * MIB / size_by_path[1]);
    int replies = 0;
    start_linked();
    for (int i = 0; rank == 0 && i < count; i++)
        ok(pp_call(port, last, action, &back, sizeof back, -1, count_into, &replies, NULL));
    ok(pp_quiesce(port));
    assert_int_equal(replies, rank == 0 ? count : 0);
    assert_int_equal(parcels_back, replies);
    assert_in_range(most_waiting, 0, 6 * MIB);
}

static pp_remote words_of[2];
static int accesses_done, parcels_handled;
static pp_action sink;

HANDLER(send_access_and_reply)
{
    static uint64_t word, previous;
    const pp_remote *theirs = &words_of[parcel->source];
    ok(pp_send(lane, parcel->source, sink, bytes, 3000));
    ok(pp_get(lane, theirs, 0, &word, sizeof word, counting(&accesses_done)));
    ok(pp_atomic(lane, theirs, 8, PP_ATOMIC_ADD, 1, 0, &previous, counting(&accesses_done)));
    ok(pp_reply(lane, parcel, bytes, 30 * KIB));
}

TEST(ranks_that_flood_each_other_with_calls_sends_and_accesses_finish, .ranks = UP_TO(2),
     .settings = "credit_window=32K max_backlog=8M")
{
    static uint64_t words[2];
    const pp_action action = action_named("all", send_access_and_reply);
    const int count = is_small ? 200 : 500;
    int replies = 0;
    pp_remote mine;
    ok(pp_register(port, "sink", count_into, &parcels_handled, &sink));
    start();
    ok(pp_expose(port, words, sizeof words, PP_READ | PP_WRITE, NULL, NULL, &mine));
    ok(pp_allgather(port, &mine, words_of, sizeof mine));
    meet();
    for (int i = 0; i < count; i++)
        ok(pp_call(port, last - rank, action, bytes, 200, -1, count_into, &replies, NULL));
    ok(pp_quiesce(port));
    assert_int_equal(replies, count);
    assert_int_equal(parcels_handled, count);
    assert_int_equal(accesses_done, 2 * count);
    assert_int_equal(words[1], count);
}

/* ---- Order ---- */

HANDLER(send_then_reply)
{
    assert_int_equal(traffic->next_from[0], *(const uint64_t *)parcel->data + 1);
    send_numbered(lane, 0, 8);
    memcpy(bytes, parcel->data, 8);
    ok(pp_reply(lane, parcel, bytes, reply_sizes[served++ % 32 ? 0 : 2]));
}

HANDLER(check_parcels_before)
{
    check_ok(parcel->status);
    assert_int_equal(*(const uint64_t *)parcel->data, answered);
    assert_int_equal(traffic->next_from[1], ++answered);
}

TEST(throttled_calls_and_their_replies_keep_their_place_among_parcels, .ranks = 2,
     .settings = "max_backlog=2M")
{
    const pp_action action = action_named("both", send_then_reply);
    const uint64_t count = SCALED(3000);
    start();
    for (uint64_t i = 0; rank == 0 && i < count; i++) {
        send_numbered(port, 1, i % 100 ? 8 : size_by_path[2]);
        ok(pp_call(port, 1, action, &i, sizeof i, -1, check_parcels_before, NULL, NULL));
    }
    ok(pp_quiesce(port));
    assert_int_equal(answered, rank == 0 ? count : 0);
}

/* ---- Replies that nobody wants ---- */

static int replies_done;

TEST(large_reply_to_a_call_that_has_ended_moves_no_byte, .ranks = UP_TO(2))
{
    struct outcome canceled, timed_out;
    register_callees();
    start_linked();
    if (rank == 0) {
        ask(port, last, hold, 0, 8, -1, &canceled);
        ask(port, last, hold, 1, 8, 1, &timed_out);
        ok(pp_cancel(port, canceled.id));
        await(ended == 2);
    }
    ok(pp_quiesce(port));
    const uint64_t before = counter("rma_bytes");
    meet_making_progress();
    if (rank == last) {
        ok(pp_post_reply(port, held[0], NULL, 0, &(pp_chunk){bytes, MIB}, 1,
                         counting(&replies_done)));
        ok(pp_reply(port, held[1], bytes, MIB));
    }
    ok(pp_quiesce(port));
    assert_int_equal(replies_done, rank == last);
    assert_int_equal(counter("rma_bytes"), before);
}

TEST(large_reply_stops_when_its_call_is_canceled, .ranks = 2)
{
    static pp_chunk chunks[200];
    struct outcome outcome = {0};
    register_callees();
    start_linked();
    if (rank == 0)
        ask(port, 1, hold, 0, 8, -1, &outcome);
    ok(pp_quiesce(port));
    const uint64_t before = counter("rma_bytes");
    meet_making_progress();
    if (rank == 1) {
        for (size_t i = 0; i < COUNT_OF(chunks); i++)
            chunks[i] = (pp_chunk){bytes, 300 * KIB};
        ok(pp_post_reply(port, held[0], NULL, 0, chunks, COUNT_OF(chunks),
                         counting(&replies_done)));
    } else {
        while (counter("rma_bytes") == before)
            pp_progress(port);
        ok(pp_cancel(port, outcome.id));
    }
    ok(pp_quiesce(port));
    assert_int_equal(replies_done, rank == 1);
    assert_in_range(counter("rma_bytes") - before, 0, COUNT_OF(chunks) * 300 * KIB * 3 / 4);
}
