/* Calls that get their reply: of any size, at once or later, from anywhere, and in order. */
#include "harness/asking.h"

enum { PATIENT = 600000 }; /* A deadline that no test reaches. */

static uint8_t pattern[3 * MIB];
static int replies, done;

static void fill_pattern(void)
{
    for (size_t i = 0; i < sizeof pattern; i++)
        pattern[i] = (uint8_t)(i ^ i >> 8 ^ i >> 16);
}

HANDLER(check_echo)
{
    assert_int_equal(parcel->status, PP_OK);
    assert_int_equal(parcel->source, last);
    assert_int_equal(parcel->action, echo);
    assert_int_equal(parcel->size, (uintptr_t)user);
    assert_int_equal((uintptr_t)parcel->data % 8, 0);
    assert_memory_equal(parcel->data, pattern, parcel->size);
    replies++;
}

/* Each size alone, which may leave at once, and then twice in a burst. */
static void echo_sizes(size_t from, size_t to)
{
    for (size_t size = from; size <= to; size += is_small ? 7 : 1)
        for (int burst = 1; burst <= 2; burst++) {
            const int expected = replies + burst;
            for (int i = 0; i < burst; i++)
                ok(pp_call(port, last, echo, size ? pattern : NULL, size, i ? PATIENT : -1,
                           check_echo, (void *)(uintptr_t)size, NULL));
            await(replies == expected);
        }
}

static void check_all_sizes(void)
{
    fill_pattern();
    register_callees();
    start();
    if (rank != 0)
        return;
    echo_sizes(0, 70);
    echo_sizes(FRAME_BODY - 70, FRAME_BODY + 30);
    for (size_t size = 8 * KIB; size <= (is_small ? 128 * KIB : 2 * MIB); size *= 4)
        echo_sizes(size - 1, size);
}

TEST(calls_and_replies_of_any_size_arrive_intact, .ranks = UP_TO(2))
{
    check_all_sizes();
}

TEST(calls_need_no_more_than_the_smallest_queues, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES " rendezvous_threshold=4K coalesce=off")
{
    check_all_sizes();
}

TEST(kept_requests_are_answered_later_and_in_any_order, .ranks = UP_TO(2))
{
    static struct outcome outcomes[9];
    register_callees();
    start();
    for (size_t i = 0; rank == 0 && i < COUNT_OF(outcomes); i++)
        ask(port, last, hold, i, size_by_path[i % 3], -1, &outcomes[i]);
    /* It does not wait for what a handler kept. */
    ok(pp_quiesce(port));
    assert_int_equal(ended, 0);
    meet_making_progress();
    for (int i = held_count - 1; i >= 0; i--)
        answer_held(port, i);
    /* It does wait for the replies. */
    ok(pp_quiesce(port));
    for (size_t i = 0; rank == 0 && i < COUNT_OF(outcomes); i++) {
        has_reply(&outcomes[i], i);
        assert_int_equal(outcomes[i].size, size_by_path[i % 3]);
    }
}

TEST(calls_and_replies_count_as_parcels_and_refusals_do_not, .ranks = 1)
{
    struct outcome answered, refused;
    register_callees();
    start();
    ask(port, 0, echo, 1, 8, -1, &answered);
    ask(port, 0, ignore, 2, 8, -1, &refused);
    ok(pp_quiesce(port));
    assert_int_equal(ended, 2);
    assert_int_equal(counter("parcels_sent"), 3);
    assert_int_equal(counter("parcels_handled"), 3);
}

/* ---- The posted forms ---- */

HANDLER(post_chunks_back)
{
    assert_int_equal(parcel->chunk_count, 2);
    assert_memory_equal(parcel->chunks[1].data, pattern, parcel->chunks[1].size);
    const pp_chunk back = {pattern, parcel->chunks[1].size};
    ok(pp_post_reply(lane, parcel, parcel->data, parcel->size, &back, 1, counting(&done)));
}

HANDLER(keep_reply)
{
    ok(pp_keep(lane, parcel, user));
}

TEST(posted_calls_and_replies_carry_chunks_and_a_reply_may_be_kept, .ranks = UP_TO(2))
{
    static const pp_parcel *kept[3];
    pp_action action = action_named("chunks", post_chunks_back);
    fill_pattern();
    start();
    for (size_t i = 0; rank == 0 && i < 3; i++)
        ok(pp_post_call(port, last, action, &i, sizeof i,
                        (pp_chunk[]){{"x", 1}, {pattern, size_by_path[i]}}, 2, counting(&done),
                        PATIENT, keep_reply, &kept[i], NULL));
    ok(pp_quiesce(port));
    assert_int_equal(done, ranks == 1 ? 6 : 3);
    for (size_t i = 0; rank == 0 && i < 3; i++) {
        assert_int_equal(kept[i]->action, action);
        assert_int_equal(*(const size_t *)kept[i]->data, i);
        assert_int_equal(kept[i]->chunks[0].size, size_by_path[i]);
        assert_memory_equal(kept[i]->chunks[0].data, pattern, size_by_path[i]);
        pp_release(port, kept[i]);
    }
}

TEST(posts_that_find_no_room_send_nothing_and_may_be_repeated, .ranks = 2,
     .settings = SMALLEST_QUEUES)
{
    struct outcome outcome;
    register_callees();
    start();
    if (rank == 0)
        ask(port, 1, hold, 7, 8, -1, &outcome);
    ok(pp_quiesce(port));
    meet_making_progress();

    if (rank == 1)
        pause_background_thread();
    int accepted = 0;
    pp_status status = PP_OK;
    for (; rank == 1 && status == PP_OK; accepted += status == PP_OK)
        status = pp_post_call(port, 0, echo, pattern, KIB, NULL, 0, counting(&done), -1, count_into,
                              &replies, NULL);
    if (rank == 1) {
        assert_int_equal(status, PP_AGAIN);
        fails(PP_AGAIN, "pp_post_reply",
              pp_post_reply(port, held[0], "", 1, NULL, 0, counting(&done)));
    }
    meet();
    if (rank == 1)
        answer_held(port, 0);
    ok(pp_quiesce(port));
    assert_int_equal(done, accepted);
    assert_int_equal(replies, accepted);
    if (rank == 0)
        has_reply(&outcome, 7);
}

/* ---- From callbacks ---- */

static pp_action descend;

HANDLER(pass_reply_up)
{
    const uint64_t depth = *(const uint64_t *)parcel->data + 1;
    ok(pp_reply(lane, user, &depth, sizeof depth));
    pp_release(lane, user);
}

HANDLER(call_next_rank)
{
    const uint64_t left = *(const uint64_t *)parcel->data;
    const pp_parcel *kept;
    ok(pp_keep(lane, parcel, &kept));
    if (left == 0) {
        pass_reply_up(lane, parcel, (void *)kept);
        return;
    }
    uint64_t *request = memset(allocate(size_by_path[left % 3]), 0, size_by_path[left % 3]);
    *request = left - 1;
    ok(pp_call(lane, (rank + 1) % ranks, descend, request, size_by_path[left % 3], PATIENT,
               pass_reply_up, (void *)kept, NULL));
    free(request);
}

TEST(quiescence_waits_for_a_chain_of_calls_from_callbacks, .ranks = UP_TO(3))
{
    struct outcome outcome;
    descend = action_named("descend", call_next_rank);
    start();
    ask(port, rank, descend, 10, 8, -1, &outcome);
    ok(pp_quiesce(port));
    has_reply(&outcome, 11);
}

/* ---- Order ---- */

HANDLER(send_then_reply)
{
    assert_int_equal(traffic->next_from[0], *(const uint64_t *)parcel->data);
    send_numbered(lane, parcel->source, size_by_path[2]);
    const uint64_t sent = traffic->next_to[parcel->source];
    ok(pp_reply(lane, parcel, &sent, sizeof sent));
}

HANDLER(check_parcels_before)
{
    assert_int_equal(traffic->next_from[parcel->source], *(const uint64_t *)parcel->data);
    replies++;
}

TEST(calls_and_replies_keep_their_place_among_parcels, .ranks = 2)
{
    pp_action action = action_named("both", send_then_reply);
    start();
    for (uint64_t sent = 1; rank == 0 && sent <= 6; sent++) {
        post_chunk(port, 1, size_by_path[sent % 3]);
        ok(pp_call(port, 1, action, &sent, sizeof sent, -1, check_parcels_before, NULL, NULL));
    }
    ok(pp_quiesce(port));
    assert_int_equal(replies, rank == 0 ? 6 : 0);
}

static int times_asked;

PLACER(wait_for_six_replies)
{
    times_asked++;
    chunks[0].data = pattern;
    return ended == 6 ? PP_OK : PP_AGAIN;
}

/* Three replies queue while a transfer is still ahead of that parcel, and three come afterwards. */
TEST(replies_do_not_wait_for_a_parcel_that_is_deferred, .ranks = UP_TO(2))
{
    static struct outcome outcomes[6];
    pp_action patient;
    ok(pp_register(port, "patient", count_into, &replies, &patient));
    ok(pp_set_placer(port, patient, wait_for_six_replies));
    register_callees();
    start();
    for (size_t i = 0; rank == 0 && i < 6; i++)
        ask(port, last, hold, i, 8, -1, &outcomes[i]);
    ok(pp_quiesce(port));
    meet_making_progress();

    if (rank == last) {
        post_chunk(port, 0, size_by_path[2]);
        ok(pp_post(port, 0, patient, NULL, 0, &(pp_chunk){"x", 1}, 1, (pp_done){0}));
    }
    for (int half = 0; half < 2; half++) {
        for (int i = 0; rank == last && i < 3; i++)
            ok(pp_post_reply(port, held[3 * half + i], pattern, size_by_path[i], NULL, 0,
                             (pp_done){0}));
        if (rank == 0)
            await(ended >= 3 * half + 3);
        meet_making_progress();
    }
    ok(pp_quiesce(port));
    assert_int_equal(replies, rank == 0);
    for (size_t i = 0; rank == 0 && i < 6; i++)
        assert_int_equal(outcomes[i].size, size_by_path[i % 3]);
    assert_int_equal(times_asked > 1, rank == 0);
}

/* ---- Lanes and threads ---- */

DONE(count_on_lane_0)
{
    check_ok(status);
    assert_ptr_equal(lane, port);
    done++;
}

TEST(reply_on_another_lane_reaches_the_lane_that_called, .ranks = UP_TO(2), .settings = "lanes=2")
{
    static struct outcome outcomes[6];
    pp_port *other = pp_lane(port, 1);
    register_callees();
    start();
    for (size_t i = 0; rank == 0 && i < 6; i++)
        ask(other, last, hold, i, size_by_path[i % 3], PATIENT, &outcomes[i]);
    ok(pp_quiesce(port));
    for (int i = 0; rank == last && i < 3; i++) {
        answer_held(port, i);
        ok(pp_post_reply(port, held[3 + i], held[3 + i]->data, 8,
                         &(pp_chunk){pattern, size_by_path[i]}, 1,
                         (pp_done){count_on_lane_0, NULL}));
    }
    /* The caller drives no other lane than its own. */
    if (rank == 0)
        await_on(other, ended == 6);
    ok(pp_quiesce(port));
    assert_int_equal(done, rank == last ? 3 : 0);
    for (size_t i = 0; rank == 0 && i < 6; i++) {
        has_reply(&outcomes[i], i);
        assert_ptr_equal(outcomes[i].lane, other);
    }
}

enum { MOST_EACH = 2000, CALLERS = 2 };
#define EACH SCALED(MOST_EACH)

THREAD(call_and_cancel)
{
    struct outcome *outcomes = argument;
    for (size_t i = 0; i < EACH; i++) {
        ask(port, last, hold, i, size_by_path[i % 50 == 0], i % 3 ? PATIENT : 0, &outcomes[i]);
        if (i % 7 == 1)
            ok(pp_cancel(port, outcomes[i].id));
    }
    return NULL;
}

THREAD(answer_or_release)
{
    for (int i = 0; i < CALLERS * EACH; i++) {
        while (held_count <= i)
            pause_ms(1);
        if (*(const uint64_t *)held[i]->data % 5)
            answer_held(pp_lane(port, i % 2), i);
        else
            pp_release(port, held[i]);
    }
    return NULL;
}

TEST(threads_call_cancel_reply_and_release_at_once, .ranks = UP_TO(2),
     .settings = "lanes=2 threads=multi")
{
    static struct outcome outcomes[CALLERS][MOST_EACH];
    pthread_t threads[CALLERS + 1];
    int count = 0;
    register_callees();
    start();
    for (int i = 0; rank == 0 && i < CALLERS; i++)
        threads[count++] = spawn(call_and_cancel, outcomes[i]);
    if (rank == last)
        threads[count++] = spawn(answer_or_release, NULL);
    poll_until((rank != 0 || ended == CALLERS * EACH) &&
               (rank != last || held_count == CALLERS * EACH));
    while (count > 0)
        join(threads[--count]);
    ok(pp_quiesce(port));

    for (size_t i = 0; rank == 0 && i < CALLERS * EACH; i++) {
        const size_t word = i % EACH;
        const struct outcome *outcome = &outcomes[i / EACH][word];
        if (outcome->status == PP_ERR_TIMEOUT || outcome->status == PP_ERR_CANCELED)
            assert_true(outcome->status == PP_ERR_TIMEOUT ? word % 3 == 0 : word % 7 == 1);
        else if (word % 5)
            has_reply(outcome, word);
        else
            has_failed(outcome, PP_ERR_REFUSED, "'hold'");
    }
}
