/* pp_post never blocks, and its `done` runs exactly once. Numbered posts check much of that
 * everywhere: see harness/traffic.c. */
#include "harness/harness.h"

TEST(done_runs_once_on_each_path, .ranks = UP_TO(2))
{
    start();
    for (size_t i = 0; rank == 0 && i < COUNT_OF(size_by_path); i++) {
        post_chunk(port, last, size_by_path[i]);
        post_numbered(port, last, size_by_path[i], NULL, 0);
        await(traffic->done == 2 * (i + 1));
    }
    ok(pp_quiesce(port));
    assert_int_equal(traffic->done, rank == 0 ? 2 * COUNT_OF(size_by_path) : 0);
}

/* The chunk is poisoned at `done`, before the receiver looks. */
TEST(done_of_an_eager_chunk_does_not_wait_for_an_acknowledgement, .ranks = 2)
{
    start_linked();
    if (rank == 0) {
        post_chunk(port, 1, size_by_path[1]);
        await(traffic->done == 1);
    }
    meet();
    ok(pp_quiesce(port));
    assert_int_equal(traffic->handled, rank);
}

TEST(done_has_run_when_close_returns, .ranks = UP_TO(2))
{
    start();
    for (size_t i = 0; i < COUNT_OF(size_by_path); i++)
        post_chunk(port, last - rank, size_by_path[i]);
    close_port();
    assert_int_equal(traffic->done, COUNT_OF(size_by_path));
}

TEST(done_never_runs_for_a_post_that_failed, .ranks = UP_TO(2), .settings = "max_parcel_size=1K")
{
    static const char bytes[2 * KIB];
    const pp_chunk chunk = {bytes, sizeof bytes};
    int done = 0;
    start();
    fails(PP_ERR_ARGUMENT, "rank",
          pp_post(port, ranks, numbered, NULL, 0, NULL, 0, counting(&done)));
    fails(PP_ERR_LIMIT, "", pp_post(port, last, numbered, NULL, 0, &chunk, 1, counting(&done)));
    close_port();
    assert_int_equal(done, 0);
}

/* The last rank makes no progress until rank 0 has been told to try again. */
static void post_until_there_is_no_room(size_t size)
{
    start_linked();
    if (rank == 0) {
        pp_status status;
        while ((status = try_post_numbered(port, last, 8, &size, 1)) == PP_OK)
            assert_in_range(traffic->posted * size, 0, GIB);
        assert_int_equal(status, PP_AGAIN);
        assert_true(traffic->posted > 0);
        shared[0] = (long)traffic->posted;
    }
    meet();
    if (rank == 0)
        post_chunk(port, last, size);
    ok(pp_quiesce(port));
    if (rank == last)
        assert_int_equal(traffic->handled, shared[0] + 1);
}

TEST(small_post_with_no_room_returns_again_and_sends_nothing, .ranks = UP_TO(2))
{
    post_until_there_is_no_room(1000);
}

TEST(medium_post_with_no_room_returns_again_and_sends_nothing, .ranks = UP_TO(2))
{
    post_until_there_is_no_room(6000);
}

TEST(large_post_with_no_room_returns_again_and_sends_nothing, .ranks = UP_TO(2),
     .settings = "credit_window=4K rendezvous_threshold=4K")
{
    post_until_there_is_no_room(6000);
}

TEST(room_after_again_ends_a_wait, .ranks = 2, .settings = SMALLEST_QUEUES)
{
    static const char body[1000];
    int handled = 0;
    pp_action count;
    ok(pp_register(port, "count", count_into, &handled, &count));
    start_linked();
    /* With no `done` and nothing coming back, room is the only event that there can be. */
    for (int i = 0; rank == 0 && i < 1000; i++) {
        pp_status status;
        while ((status = pp_post(port, 1, count, body, sizeof body, NULL, 0, (pp_done){0})) ==
               PP_AGAIN) {
            shared[0]++;
            ok(pp_wait(port, -1));
        }
        ok(status);
    }
    while (rank == 1 && shared[0] == 0)
        pause_ms(1);
    ok(pp_quiesce(port));
    assert_int_equal(handled, rank == 1 ? 1000 : 0);
}

enum { BURST = 200 };

HANDLER(post_a_burst)
{
    for (size_t i = 0; i < BURST; i++)
        ok(try_post_numbered(lane, last, 8, &size_by_path[i % 50 == 0 ? 2 : i % 2], 1));
}

TEST(post_in_a_callback_queues_where_it_would_return_again, .ranks = UP_TO(2),
     .settings = SMALLEST_QUEUES)
{
    pp_action burst = action_named("burst", post_a_burst);
    start_linked();
    if (rank == 0) {
        ok(pp_send(port, 0, burst, NULL, 0));
        await(traffic->posted == BURST);
    }
    meet();
    if (rank == last)
        await(traffic->handled == BURST);
}

static pp_action relay;
static int relayed;

DONE(post_the_next)
{
    static const char bytes[300 * KIB];
    const pp_chunk chunk = {bytes, relayed % 2 ? sizeof bytes : 1};
    ok(status);
    if (relayed++ < BURST)
        ok(pp_post(lane, last, relay, NULL, 0, &chunk, 1, (pp_done){post_the_next, NULL}));
}

TEST(quiesce_waits_for_what_each_done_posts, .ranks = UP_TO(2))
{
    int handled = 0;
    ok(pp_register(port, "relay", count_into, &handled, &relay));
    start();
    if (rank == 0)
        ok(pp_post(port, last, relay, NULL, 0, NULL, 0, (pp_done){post_the_next, NULL}));
    ok(pp_quiesce(port));
    assert_int_equal(handled, rank == last ? BURST + 1 : 0);
}
