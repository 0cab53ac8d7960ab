/* What a handler may do. The handler of numbered parcels fails if it is ever nested. */
#include "harness/harness.h"

static pp_action first, second;
static int seen;

HANDLER(check_arguments)
{
    assert_ptr_equal(lane, port);
    assert_ptr_equal(user, parcel->action == first ? &first : &second);
    assert_string_equal(parcel->data, parcel->action == first ? "first" : "second");
    assert_int_equal(parcel->source, (rank + last) % ranks);
    assert_int_equal(parcel->status, PP_OK);
    assert_int_equal(parcel->chunk_count, 0);
    assert_null(parcel->context);
    seen++;
}

TEST(handler_gets_its_lane_source_action_and_user, .ranks = UP_TO(3))
{
    ok(pp_register(port, "first", check_arguments, &first, &first));
    ok(pp_register(port, "second", check_arguments, &second, &second));
    start();
    ok(pp_send(port, (rank + 1) % ranks, second, "second", sizeof "second"));
    ok(pp_send(port, (rank + 1) % ranks, first, "first", sizeof "first"));
    await(seen == 2);
}

static void check_that_nothing_blocks(pp_port *lane)
{
    assert_int_equal(pp_progress(lane), 0);
    fails(PP_ERR_STATE, "pp_wait", pp_wait(lane, 0));
    fails(PP_ERR_STATE, "pp_flush", pp_flush(lane));
    fails(PP_ERR_STATE, "pp_barrier", pp_barrier(lane));
    fails(PP_ERR_STATE, "pp_quiesce", pp_quiesce(lane));
    fails(PP_ERR_STATE, "pp_close", pp_close(lane));
    seen++;
}

HANDLER(try_to_block_in_a_handler)
{
    check_that_nothing_blocks(lane);
}

DONE(try_to_block_in_a_done)
{
    check_that_nothing_blocks(lane);
}

TEST(calls_that_block_are_refused_in_a_callback, .ranks = UP_TO(2))
{
    traffic->then = try_to_block_in_a_handler;
    start_linked();
    ok(pp_post(port, last - rank, numbered, NULL, 0, NULL, 0,
               (pp_done){try_to_block_in_a_done, NULL}));
    ok(pp_send(port, last - rank, numbered, NULL, 0));
    ok(pp_quiesce(port));
    assert_int_equal(seen, 3);
}

/* ---- Handlers that send ---- */

static long parcels_left;

HANDLER(pass_one_on)
{
    if (parcels_left-- > 0)
        send_numbered(lane, (rank + 1) % ranks, 8);
}

TEST(chain_of_handlers_goes_to_any_depth, .ranks = UP_TO(2), .settings = SMALLEST_QUEUES)
{
    const long laps = SCALED(10000);
    parcels_left = laps;
    traffic->then = pass_one_on;
    start();
    if (rank == 0)
        pass_one_on(port, NULL, NULL);
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, laps);
}

HANDLER(send_three_more)
{
    for (int i = 0; i < 3 && parcels_left > 0; i++) {
        parcels_left--;
        shared[0]++;
        send_random(lane, (int)random_below((size_t)ranks));
    }
}

/* Each rank floods the others from outside a callback too, so handlers send while it is blocked. */
static void multiply_parcels(void)
{
    parcels_left = SCALED(3000);
    traffic->then = send_three_more;
    start();
    for (int i = 0; i < SCALED(500); i++, shared[0]++)
        send_random(port, i % ranks);
    ok(pp_quiesce(port));
    shared[1] += (long)traffic->handled;
    meet_making_progress();
    assert_int_equal(shared[1], shared[0]);
    assert_true(shared[0] >= SCALED(3000));
}

TEST(handlers_that_multiply_parcels_never_deadlock, .ranks = UP_TO(4))
{
    multiply_parcels();
}

TEST(handlers_that_multiply_parcels_never_deadlock_in_the_smallest_queues, .ranks = UP_TO(4),
     .settings = SMALLEST_QUEUES)
{
    multiply_parcels();
}

HANDLER(send_each_size)
{
    for (size_t i = 0; i < 30; i++)
        send_numbered(lane, last, size_by_path[i % 3]);
    seen++;
}

TEST(send_in_a_handler_returns_though_the_peer_makes_no_progress, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES)
{
    pp_action trigger = action_named("trigger", send_each_size);
    start();
    if (rank == 0) {
        ok(pp_send(port, 0, trigger, NULL, 0));
        await(seen == 1);
    }
    meet();
    if (rank == last)
        await(traffic->handled == 30);
}

/* ---- The backlog ---- */

static size_t parcel_size;
static pp_action sink;

HANDLER(send_until_refused)
{
    static const char bytes[300 * KIB];
    size_t queued = 0;
    for (; pp_send(lane, last, sink, bytes, parcel_size) == PP_OK; queued += parcel_size) {
        assert_in_range(queued, 0, MIB + 64 * KIB);
        shared[0]++;
    }
    fails(PP_ERR_LIMIT, "max_backlog", pp_send(lane, last, sink, bytes, parcel_size));
    fails(PP_ERR_LIMIT, "max_backlog",
          pp_post(lane, last, sink, bytes, parcel_size, NULL, 0, (pp_done){0}));
    assert_true(queued >= MIB / 2);
    seen++;
}

TEST(backlog_ends_at_max_backlog_and_is_free_again_once_sent, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES " max_backlog=1M")
{
    const size_t sizes[] = {64, 1000, 6000, 300 * KIB, 64};
    int handled = 0;
    pp_action trigger = action_named("trigger", send_until_refused);
    ok(pp_register(port, "sink", count_into, &handled, &sink));
    start_linked();
    for (int round = 0; round < (int)COUNT_OF(sizes); round++) {
        parcel_size = sizes[round];
        if (rank == 0) {
            ok(pp_send(port, 0, trigger, NULL, 0));
            await(seen == round + 1);
        }
        meet();
        ok(pp_quiesce(port));
        assert_int_equal(handled, rank == last ? shared[0] : 0);
        meet_making_progress();
    }
}

TEST(max_backlog_does_not_bind_outside_callbacks, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES " max_backlog=0")
{
    start();
    for (int i = 0; i < SCALED(1000); i++)
        send_random(port, last - rank);
    await(traffic->handled == SCALED(1000));
}

HANDLER(send_many_tiny_parcels)
{
    for (int i = 0; i < 20000; i++)
        send_numbered(lane, last, 8);
}

TEST(backlog_of_tiny_parcels_is_as_small_without_coalescing, .ranks = UP_TO(2),
     .settings = "coalesce=off max_backlog=1M")
{
    pp_action begin = action_named("begin", send_many_tiny_parcels);
    start();
    if (rank == 0)
        ok(pp_send(port, 0, begin, NULL, 0));
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank == last ? 20000 : 0);
}

static uint64_t next_word, words_in_runs;

static void take_words(UNUSED pp_port *lane, const pp_parcel *run, size_t count, size_t stride,
                       void *user)
{
    assert_ptr_equal(user, &next_word);
    for (size_t i = 0; i < count; i++, next_word++) {
        assert_int_equal(run->size, next_word / 100 % 2 ? 13 : 8);
        assert_memory_equal((const char *)run->data + i * stride, &next_word, sizeof next_word);
    }
    words_in_runs += count > 1 ? count : 0;
}

HANDLER(take_word)
{
    take_words(lane, parcel, 1, 0, user);
}

TEST(run_handler_takes_equal_parcels_together_and_in_order, .ranks = UP_TO(2))
{
    enum { WORDS = 5000 };
    pp_action words, queued;
    ok(pp_register(port, "words", take_word, &next_word, &words));
    ok(pp_register_queued(port, "queued", &queued));
    fails(PP_ERR_ARGUMENT, "has no handler", pp_set_run_handler(port, queued, take_words));
    ok(pp_set_run_handler(port, words, take_words));
    start_linked();
    fails(PP_ERR_STATE, "pp_set_run_handler", pp_set_run_handler(port, words, NULL));
    const uint64_t before = counter("parcels_handled");
    meet();
    for (uint64_t body[2] = {0}; rank == 0 && body[0] < WORDS; body[0]++)
        ok(pp_send(port, last, words, body, body[0] / 100 % 2 ? 13 : 8));
    ok(pp_quiesce(port));
    assert_int_equal(next_word, rank == last ? WORDS : 0);
    assert_int_equal(counter("parcels_handled") - before, next_word);
    assert_int_equal(words_in_runs > 0, rank == last);
}
