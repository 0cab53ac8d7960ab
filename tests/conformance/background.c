/* What the library has accepted leaves while the program is away, and no callback runs meanwhile.
 *
 * A sender here waits at `meet`, outside the library, until its receiver has everything. So a
 * parcel that needs another call of the sender's shows as a hang. */
#include <unistd.h>

#include "harness/region.h"

static void receive_while_rank_0_is_away(uint64_t count)
{
    if (rank == 1)
        await(traffic->handled == count);
    meet();
}

TEST(burst_makes_its_first_link_and_leaves, .ranks = 4)
{
    /* The registration barrier has not joined ranks 1 and 2. */
    start();
    for (int i = 0; rank == 1 && i < 30; i++)
        ok(try_post_numbered(port, 2, 8, NULL, 0));
    if (rank == 2)
        await(traffic->handled == 30);
    meet();
}

TEST(rank_that_is_away_accepts_a_link, .ranks = 3)
{
    start();
    meet_making_progress();
    if (rank == 1) {
        const uint64_t before = counter("links");
        send_numbered(port, 2, 8);
        poll_until(counter("links") > before);
    }
    meet();
    if (rank == 2)
        await(traffic->handled == 1);
}

static void send_bursts_and_stay_away(void)
{
    start_linked();
    for (uint64_t length = 1, sent = 0; length <= 40; length += 1 + length / 2) {
        ok(pp_barrier(port));
        for (uint64_t i = 0; rank == 0 && i < length; i++)
            send_numbered(port, 1, 8);
        receive_while_rank_0_is_away(sent += length);
        /* Long enough for the background thread to park, in some rounds. */
        pause_ms((int)(length % 2) * 10);
    }
}

TEST(end_of_a_burst_leaves, .ranks = 2)
{
    send_bursts_and_stay_away();
}

TEST(end_of_a_burst_leaves_beside_other_lanes, .ranks = 2, .settings = "lanes=2")
{
    send_bursts_and_stay_away();
}

TEST(end_of_a_burst_leaves_a_lane_that_threads_share, .ranks = 2, .settings = MULTI)
{
    send_bursts_and_stay_away();
}

TEST(burst_to_one_rank_leaves_during_a_stream_to_another, .ranks = 3)
{
    static int streamed;
    pp_action stream;
    ok(pp_register(port, "stream", count_into, &streamed, &stream));
    start_linked();
    for (int i = 0; rank == 0 && i < 20; i++)
        send_numbered(port, 1, 8);
    while (rank == 0 && !shared[0])
        ok(pp_send(port, 2, stream, "", 1));
    if (rank == 1) {
        await(traffic->handled == 20);
        shared[0] = 1;
    }
}

/* More than the window and the socket hold, on every path. */
static uint64_t post_until_there_is_no_room(void)
{
    uint64_t count = 0;
    for (pp_status status = PP_OK; rank == 0 && status == PP_OK; count += status == PP_OK) {
        const size_t size = count % 50 == 1 ? size_by_path[2] : size_by_path[count % 2];
        status = try_post_numbered(port, 1, 8, &size, 1);
        assert_true(status == PP_OK || status == PP_AGAIN);
    }
    shared[0] += (long)count;
    meet();
    return (uint64_t)shared[0];
}

TEST(parcels_that_wait_for_credit_and_rendezvous_leave, .ranks = 2)
{
    start_linked();
    receive_while_rank_0_is_away(post_until_there_is_no_room());
    assert_int_equal(traffic->done, 0);
    await(traffic->done == traffic->posted);
}

TEST(traffic_fails_over, .ranks = 2)
{
    start_linked();
    const uint64_t count = post_until_there_is_no_room();
    if (rank == 1)
        reset_connections();
    receive_while_rank_0_is_away(count);
}

static int signals;

SIGNAL(count_signal)
{
    signals++;
}

static void access_and_stay_away(enum memory memory)
{
    const size_t size = SCALED(8 * MIB) / 8 * 8;
    struct region region;
    int done = 0;
    start_linked();
    open_region(&region, memory, size + 8, PP_READ | PP_WRITE, count_signal, NULL);
    uint8_t *bytes = allocate(size);
    fill_pattern(bytes, size, 1);
    for (int i = 0; rank == 0 && i < 10; i++)
        ok(pp_atomic(port, &region.of[1], size, PP_ATOMIC_ADD, 1, 0, NULL, counting(&done)));
    if (rank == 0)
        ok(pp_put_signal(port, &region.of[1], 0, bytes, size, 1, counting(&done)));
    if (rank == 1) {
        await(signals == 1);
        check_pattern(region.data, size, 1);
        poll_until(atomic_load((_Atomic uint64_t *)(void *)(region.data + size)) == 10);
    }
    meet();
    assert_int_equal(done, 0);
    close_region(&region);
    assert_int_equal(done, rank == 0 ? 11 : 0);
    free(bytes);
}

TEST(accesses_leave, .ranks = 2)
{
    access_and_stay_away(FROM_MALLOC);
}

TEST(accesses_to_pp_alloc_memory_leave, .ranks = 2)
{
    access_and_stay_away(FROM_PP_ALLOC);
}

static const pp_parcel *requests[2];
static int kept_count, replies, refusals;

HANDLER(keep_request)
{
    ok(pp_keep(lane, parcel, &requests[kept_count++]));
}

HANDLER(count_answer)
{
    replies += parcel->status == PP_OK;
    refusals += parcel->status == PP_ERR_REFUSED;
}

TEST(reply_from_another_lane_and_refusal_leave, .ranks = 2, .settings = "lanes=2")
{
    const pp_action keep = action_named("keep", keep_request);
    start_linked();
    for (int i = 0; rank == 1 && i < 2; i++)
        ok(pp_call(port, 0, keep, "", 1, -1, count_answer, NULL, NULL));
    if (rank == 0) {
        await(kept_count == 2);
        pause_ms(10);
        ok(pp_reply(pp_lane(port, 1), requests[0], "", 1));
        pp_release(port, requests[0]);
        pp_release(port, requests[1]);
    } else {
        await(replies == 1 && refusals == 1);
    }
    meet();
}

HANDLER(send_and_compute)
{
    for (int i = 0; i < 20; i++)
        send_numbered(lane, parcel->source, 8);
    meet();
    shared[0] = 1;
}

TEST(burst_leaves_while_the_handler_that_sent_it_computes, .ranks = 2)
{
    const pp_action compute = action_named("compute", send_and_compute);
    start_linked();
    if (rank == 0) {
        await(shared[0]);
        return;
    }
    ok(pp_send(port, 0, compute, "", 1));
    receive_while_rank_0_is_away(20);
}

/* ---- The receiver is away ---- */

static int placings;

PLACER(count_placing)
{
    static char place[100];
    placings++;
    chunks[0].data = place;
    return PP_OK;
}

TEST(no_callback_runs_until_the_program_makes_progress, .ranks = 2)
{
    static const char bytes[100];
    static int placed, timeouts;
    pp_action action;
    struct region region;
    ok(pp_register(port, "placed", count_into, &placed, &action));
    ok(pp_set_placer(port, action, count_placing));
    start_linked();
    open_region(&region, FROM_MALLOC, 8, PP_WRITE, count_signal, NULL);
    if (rank == 1)
        ok(signal_now(&region.of[0], 0, bytes, 8, 0));
    ok(pp_quiesce(port));
    meet_making_progress();
    signals = 0;
    if (rank == 0)
        ok(pp_call(port, 0, action, "", 1, 1, count_into, &timeouts, NULL));
    if (rank == 1) {
        send_numbered(port, 0, size_by_path[0]);
        send_numbered(port, 0, size_by_path[1]);
        ok(pp_post(port, 0, action, NULL, 0, &(pp_chunk){bytes, sizeof bytes}, 1, NO_DONE));
        ok(pp_put_signal(port, &region.of[0], 0, bytes, 8, 0, NO_DONE));
        ok(pp_flush(port));
    }
    meet();
    pause_ms(20);
    assert_int_equal(traffic->handled + (uint64_t)(placings + placed + signals + timeouts), 0);
    if (rank == 0)
        await(traffic->handled == 2 && placed == 2 && signals == 1 && timeouts == 1);
    close_region(&region);
}

static pthread_t logging_thread;
static atomic_int lines_logged;

static void check_thread(pp_log_level level, int source, const char *line, void *user)
{
    (void)level, (void)source, (void)user;
    assert_true(pthread_equal(pthread_self(), logging_thread));
    lines_logged += strstr(line, "link to rank") != NULL;
}

TEST(log_handler_gets_the_background_threads_lines_on_the_programs_thread, .ranks = 2,
     .provider = "tcp")
{
    logging_thread = pthread_self();
    close_port();
    ok(pp_open_with_log("provider=tcp log=debug", check_thread, NULL, &port));
    start_linked();
    const int before = lines_logged;
    if (rank == 1) {
        assert_true(reset_connections() > 0);
        send_numbered(port, 0, 8);
        ok(pp_flush(port));
    }
    meet();
    if (rank == 0) {
        assert_int_equal(lines_logged, before);
        await(traffic->handled == 1);
        assert_true(lines_logged > before);
    }
}

static void note_loss(pp_port *lane, int lost, void *has_heard)
{
    (void)lane, (void)lost;
    *(bool *)has_heard = true;
}

/* The parcel that rank 0 leaves unread makes its kernel reset the connection. */
static void flush_and_end(void (*end)(int status))
{
    enum { COUNT = 60 };
    static const char bytes[8];
    struct region region;
    static bool has_heard;
    start_linked();
    open_region(&region, FROM_MALLOC, 8, PP_WRITE, count_signal, NULL);
    if (rank == 0)
        ok(signal_now(&region.of[1], 0, bytes, 8, 0));
    ok(pp_quiesce(port));
    meet_making_progress();
    if (rank == 0) {
        for (int i = 0; i < COUNT; i++)
            send_numbered(port, 1, 3000);
        ok(pp_put_signal(port, &region.of[1], 0, bytes, 8, 0, NO_DONE));
        ok(pp_flush(port));
        meet();
        end(0);
    }
    meet();
    const pp_status status = try_post_numbered(port, 0, 8, NULL, 0);
    assert_true(status == PP_OK || status == PP_ERR_PEER_LOST);
    pause_ms(300);
    pp_on_peer_lost(port, note_loss, &has_heard);
    await(has_heard);
    assert_int_equal(traffic->handled, COUNT);
    assert_int_equal(signals, 2);
    close_after_loss();
    free(region.data);
}

TEST(what_was_flushed_arrives_though_its_sender_exits, .ranks = 2)
{
    flush_and_end(exit);
}

TEST(what_was_flushed_arrives_though_its_sender_ends_at_once, .ranks = 2)
{
    flush_and_end(_exit);
}

/* ---- Idleness ---- */

/* Passes once the thread has slept through a whole wait, which a periodic timer would never allow.
 */
static void await_undisturbed(void (*wait)(void))
{
    size_t before;
    do {
        HERE("await a wait that the background thread sleeps through");
        before = background_switches();
        wait();
    } while (before == 0 || background_switches() != before);
}

static void stay_away(void)
{
    pause_ms(150);
}

static void wait_in_a_loop(void)
{
    for (int i = 0; i < 5; i++)
        assert_int_equal(pp_wait(port, 30), PP_ERR_TIMEOUT);
}

TEST(idle_job_has_no_timer, .ranks = 2)
{
    start_linked();
    await_undisturbed(stay_away);
    meet();
    await_undisturbed(wait_in_a_loop);
    meet();
}

/* ---- pp_try_flush and pp_is_idle ---- */

HANDLER(send_and_try_to_flush)
{
    const uint64_t frames = counter("frames_sent");
    for (int i = 0; i < 3; i++)
        send_numbered(lane, parcel->source, 8);
    ok(pp_try_flush(lane));
    assert_true(counter("frames_sent") >= frames + 2);
    assert_true(pp_is_idle(lane) || strcmp(provider, "shm") != 0);
}

TEST(try_flush_sends_open_frames_and_runs_no_callback, .ranks = UP_TO(2))
{
    const pp_action action = action_named("flush", send_and_try_to_flush);
    fails(PP_ERR_STATE, "pp_start", pp_try_flush(port));
    fails(PP_ERR_ARGUMENT, "NULL", pp_try_flush(NULL));
    start_linked();
    static int done;
    if (rank == 0) {
        ok(pp_post(port, last, action, "", 1, NULL, 0, counting(&done)));
        ok(pp_try_flush(port));
        assert_int_equal(done, 0);
        await(traffic->handled == 3);
    }
    ok(pp_quiesce(port));
}

TEST(try_flush_says_when_frames_wait_and_they_leave_by_themselves, .ranks = 2)
{
    start_linked();
    /* Frames that wait only for room on the link would otherwise leave before the check. */
    pause_background_thread();
    const uint64_t count = post_until_there_is_no_room();
    if (rank == 0) {
        fails(PP_AGAIN, "will leave", pp_try_flush(port));
        assert_false(pp_is_idle(port));
    }
    meet();
    resume_background_thread();
    receive_while_rank_0_is_away(count);
    ok(pp_try_flush(port));
}

static bool may_place;

PLACER(place_when_allowed)
{
    placings++;
    chunks[0].data = user;
    return may_place ? PP_OK : PP_AGAIN;
}

HANDLER(note_arrival)
{
    shared[1] = 1;
}

TEST(lane_is_idle_unless_a_transfer_is_under_way, .ranks = UP_TO(2))
{
    const pp_chunk chunk = {allocate(size_by_path[2]), size_by_path[2]};
    void *place = allocate(chunk.size);
    memset((void *)chunk.data, 1, chunk.size);
    pp_action action;
    struct region region;
    ok(pp_register(port, "large", note_arrival, place, &action));
    ok(pp_set_placer(port, action, place_when_allowed));
    assert_true(pp_is_idle(port));
    start_linked();
    poll_until(pp_is_idle(port));
    meet();

    if (rank == 0) {
        ok(pp_post(port, last, action, NULL, 0, &chunk, 1, NO_DONE));
        assert_false(pp_is_idle(port));
    }
    if (rank == last)
        poll_until(placings > 0);
    meet();
    assert_false(pp_is_idle(port));
    meet();
    may_place = true;
    poll_until(shared[1] && pp_is_idle(port));

    open_region(&region, FROM_MALLOC, chunk.size, PP_READ, NULL, NULL);
    meet_making_progress();
    if (rank != last) {
        ok(pp_get(port, &region.of[last], 0, place, chunk.size, NO_DONE));
        assert_false(pp_is_idle(port));
    }
    meet();
    close_region(&region);
    poll_until(pp_is_idle(port));
    free(place);
    free((void *)chunk.data);
}
