/* Which way a parcel takes and when it leaves, as the counters and the receiver see it. */
#include "harness/harness.h"

enum path { FRAME, EAGER, RENDEZVOUS };

static void check_path(size_t size, bool as_chunk, enum path path)
{
    const uint64_t pushed = counter("pushed_sent"), rendezvous = counter("rendezvous_sent");
    const uint64_t rma_bytes = counter("rma_bytes");
    if (rank == 0 && as_chunk)
        post_numbered(port, 1, 0, &size, 1);
    else if (rank == 0)
        send_numbered(port, 1, size);
    ok(pp_quiesce(port));
    assert_int_equal(counter("pushed_sent") - pushed, rank == 0 && path == EAGER);
    assert_int_equal(counter("rendezvous_sent") - rendezvous, rank == 0 && path == RENDEZVOUS);
    assert_int_equal(counter("rma_bytes") - rma_bytes, path == RENDEZVOUS ? size : 0);
    meet_making_progress();
}

TEST(small_medium_and_large_parcels_each_have_their_path, .ranks = 2)
{
    start_linked();
    for (enum path path = FRAME; path <= RENDEZVOUS; path++) {
        check_path(size_by_path[path], false, path);
        check_path(size_by_path[path], true, path);
    }
}

TEST(paths_change_at_the_frames_edge_and_at_the_threshold, .ranks = 2,
     .settings = "rendezvous_threshold=20000")
{
    start_linked();
    check_path(FRAME_BODY, false, FRAME);
    check_path(FRAME_BODY + 1, false, EAGER);
    check_path(19999, false, EAGER);
    check_path(20000 - 32, true, EAGER); /* The list of chunks counts as payload too. */
    check_path(19999, true, RENDEZVOUS); /* And then only the chunk is fetched. */
    check_path(20000, false, RENDEZVOUS);
    check_path(20000, true, RENDEZVOUS);
}

TEST(threshold_of_4k_leaves_frames_and_rendezvous_alone, .ranks = 2,
     .settings = "rendezvous_threshold=4K")
{
    start_linked();
    check_path(FRAME_BODY, false, FRAME);
    check_path(FRAME_BODY + 1, false, RENDEZVOUS);
    check_path(4 * KIB, true, RENDEZVOUS);
}

/* efa's longest message has little room beyond a frame. */
static bool has_short_pieces(void)
{
    return strstr(provider, "efa");
}

TEST(chunk_of_an_odd_size_needs_no_frame_for_its_padding, .ranks = 2)
{
    start_linked();
    const uint64_t before = counter("frames_sent");
    if (rank == 0) {
        post_chunk(port, 1, 5001);
        ok(pp_flush(port));
        assert_int_equal(counter("frames_sent") - before, has_short_pieces() ? 2 : 1);
    } else {
        await(traffic->handled == 1);
    }
    meet_making_progress();
}

TEST(counters_count_the_programs_parcels, .ranks = UP_TO(2))
{
    assert_int_equal(counter("parcels_sent"), 0);
    start();
    for (int i = 0; rank == 0 && i < 100; i++)
        send_random(port, last);
    ok(pp_barrier(port));
    ok(pp_quiesce(port));
    assert_int_equal(counter("parcels_sent"), rank == 0 ? 100 : 0);
    assert_int_equal(counter("parcels_handled"), rank == last ? 100 : 0);
    assert_int_equal(counter("failovers"), 0);
}

TEST(sender_stalls_until_credits_come_back_in_control_frames, .ranks = 2,
     .settings = SMALLEST_QUEUES)
{
    start_linked();
    const uint64_t stalls = counter("credit_stalls"), control = counter("control_frames_sent");
    if (rank == 0) {
        for (int i = 0; i < 100; i++)
            send_numbered(port, 1, FRAME_BODY);
        ok(pp_flush(port));
        assert_true(counter("credit_stalls") > stalls);
    } else {
        pause_ms(20);
        await(traffic->handled == 100);
        assert_in_range(counter("control_frames_sent") - control, 25, 300);
    }
}

/* ---- When parcels leave ---- */

/* Rank 0 does not touch the library again until rank 1 has them all. The call that it made last
 * may need rank 1's progress to return, even after rank 1 has handled them. */
static void check_all_have_left(uint64_t parcels)
{
    meet_ranks(rank == 1 ? port : NULL);
    if (rank == 1)
        await(traffic->handled == parcels);
    meet();
}

/* The background thread would cut bursts short, and would send what a test expects a call to send.
 */
static void start_without_background_sends(void)
{
    start_linked();
    if (rank == 0)
        pause_background_thread();
}

/* Counts the frames from when the burst has begun. Until then an emulated rank may be so slow that
 * each parcel follows a pause. */
static uint64_t frames_for_a_burst(int parcels)
{
    uint64_t before = UINT64_MAX;
    bool has_begun = false;
    for (int i = 0; rank == 0 && i < parcels; i++) {
        if (!has_begun && i % 10 == 0) {
            has_begun = before == counter("frames_sent");
            before = counter("frames_sent");
        }
        send_numbered(port, 1, 8);
    }
    ok(pp_flush(port));
    assert_true(has_begun || rank != 0);
    return counter("frames_sent") - before;
}

TEST(first_parcel_after_a_pause_leaves_at_once, .ranks = 2)
{
    start_without_background_sends();
    for (uint64_t round = 1; round <= 20; round++) {
        /* Making progress ends a burst, and so does time alone. */
        if (round % 2)
            pp_progress(port);
        else
            pause_ms(2);
        if (rank == 0)
            send_numbered(port, 1, round * 100);
        check_all_have_left(round);
    }
}

TEST(parcel_after_a_pause_takes_a_short_burst_with_it, .ranks = 2)
{
    start_without_background_sends();
    for (int i = 0; rank == 0 && i < 4; i++)
        send_numbered(port, 1, 8);
    pause_ms(30);
    if (rank == 0)
        send_numbered(port, 1, 8);
    else
        await(traffic->handled == 5);
    meet();
}

TEST(burst_shares_frames, .ranks = 2)
{
    start_without_background_sends();
    uint64_t frames = frames_for_a_burst(10000);
    if (rank == 0)
        assert_in_range(frames, 2, 10000 / 100);
    check_all_have_left(10000);
}

TEST(long_burst_has_longer_frames, .ranks = 2)
{
    enum { PARCELS = 50000 };
    start_without_background_sends();
    const uint64_t frames = frames_for_a_burst(PARCELS);
    if (rank == 0 && !has_short_pieces())
        assert_in_range(frames, 2, PARCELS / (FRAME_BODY / 8) * 3 / 4);
    check_all_have_left(PARCELS);
}

TEST(burst_of_eager_parcels_shares_frames_on_tcp, .ranks = 2)
{
    static const char bytes[4100 + 5000];
    static int handled;
    pp_action plain;
    ok(pp_register(port, "plain", count_into, &handled, &plain));
    start_without_background_sends();
    for (size_t i = 0; rank == 0 && i < 1000; i++)
        send_numbered(port, 1, 4100 + i * i % 5000);
    ok(pp_flush(port));
    check_all_have_left(1000);

    /* Under a sanitizer, filling a numbered parcel can take long enough to pass for a pause. */
    const uint64_t frames = counter("frames_sent"), pushed = counter("pushed_sent");
    for (size_t i = 0; rank == 0 && i < 1000; i++)
        ok(pp_send(port, 1, plain, bytes, 4100 + i * i % 5000));
    ok(pp_flush(port));
    assert_int_equal(counter("pushed_sent") - pushed, rank == 0 ? 1000 : 0);
    if (strcmp(pp_provider_name(port, 1 - rank), "tcp") == 0)
        assert_in_range(counter("frames_sent") - frames, 0, 900);
    await(rank == 0 || handled == 1000);
}

TEST(without_coalescing_each_parcel_has_its_frame_and_leaves_at_once, .ranks = 2,
     .settings = "coalesce=off")
{
    start_without_background_sends();
    const uint64_t before = counter("frames_sent");
    for (int i = 0; rank == 0 && i < 10; i++)
        send_numbered(port, 1, 8);
    if (rank == 0)
        assert_int_equal(counter("frames_sent") - before, 10);
    check_all_have_left(10);
}

TEST(full_frames_leave_without_a_flush, .ranks = 2)
{
    start_without_background_sends();
    for (int i = 0; rank == 0 && i < 20; i++)
        send_numbered(port, 1, 2000);
    if (rank == 1)
        await(traffic->handled > 1);
    meet();
}

static void send_short_burst(void)
{
    for (int i = 0; rank == 0 && i < 10; i++)
        send_numbered(port, 1, 8);
}

TEST(rest_of_a_burst_leaves_by_flush_progress_wait_or_arm, .ranks = 2)
{
    start_without_background_sends();
    send_short_burst();
    ok(pp_flush(port));
    check_all_have_left(10);

    send_short_burst();
    pp_progress(port);
    check_all_have_left(20);

    send_short_burst();
    pp_wait(port, 0);
    check_all_have_left(30);

    send_short_burst();
    pp_arm(port);
    check_all_have_left(40);

    send_short_burst();
    ok(pp_barrier(port));
    check_all_have_left(50);
}

/* Returns the count of frames, once ten parcels in a row have not changed it. */
static uint64_t stream_until_parcels_wait(int to)
{
    for (int tries = 0; tries < 1000; tries++) {
        const uint64_t frames = counter("frames_sent");
        for (int i = 0; i < 10; i++)
            send_numbered(port, to, 8);
        if (counter("frames_sent") == frames)
            return frames;
    }
    fail_msg("no burst began");
    return 0;
}

/* Rank 3 has no link to rank 0, and makes no progress. So each parcel to it is held back. */
TEST(burst_outlasts_sends_that_another_rank_holds_back, .ranks = 4)
{
    enum { ROUNDS = 12 };
    start();
    if (rank == 0) {
        send_numbered(port, 1, 8);
        await(traffic->handled == 1);
    } else if (rank == 1) {
        await(traffic->handled == 1);
        send_numbered(port, 0, 8);
    }
    meet_making_progress();
    pause_background_thread();
    meet();
    int cut_short = 0;
    for (int round = 0; rank == 0 && round < ROUNDS; round++) {
        const uint64_t before = stream_until_parcels_wait(1);
        const double began = seconds_now();
        send_numbered(port, 3, FRAME_BODY);
        /* No frame is delayed for over a millisecond, so a longer send rightly ends the burst. */
        cut_short += seconds_now() - began < 0.001 && counter("frames_sent") > before;
    }
    assert_in_range(cut_short, 0, 1); /* A late credit may let older frames go. */
    meet();
}

TEST(burst_leaves_while_a_send_to_another_rank_blocks, .ranks = 3, .settings = "credit_window=64K")
{
    enum { PARCELS = 100 };
    start_without_background_sends();
    for (int i = 0; rank == 0 && i < 2 * PARCELS; i++)
        send_numbered(port, i < PARCELS ? 1 : 2, i < PARCELS ? 8 : FRAME_BODY);
    if (rank == 1) {
        await(traffic->handled == PARCELS);
        shared[0] = 1;
    }
    while (rank == 2 && shared[0] == 0)
        pause_ms(1);
}

TEST(flush_waits_for_credits, .ranks = 2, .settings = SMALLEST_QUEUES)
{
    start();
    for (int i = 0; rank == 0 && i < 1000; i++)
        send_numbered(port, 1, 100);
    ok(pp_flush(port));
    check_all_have_left(1000);
}

TEST(flush_waits_for_transfers, .ranks = 2)
{
    start();
    for (size_t i = 0; rank == 0 && i < COUNT_OF(size_by_path); i++)
        post_chunk(port, 1, size_by_path[i]);
    ok(pp_flush(port));
    check_all_have_left(COUNT_OF(size_by_path));
}
