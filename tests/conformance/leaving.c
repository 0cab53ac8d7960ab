/* Ranks that leave the job early, and ranks that another rank disconnects. */
#include <signal.h>
#include <unistd.h>

#include "harness/service.h"

#define LARGE (is_small ? 300 * KIB : 4 * MIB)

enum { PID, STEP };

static void start_job(void)
{
    register_service();
    if (rank == last)
        shared[PID] = getpid();
    start_linked();
    meet();
}

static pp_status leave(int timeout_ms)
{
    pp_port *leaving = port;
    port = NULL;
    return pp_leave(leaving, timeout_ms);
}

TEST(leaving_rank_delivers_and_waits_for_no_close, .ranks = 3)
{
    start_job();
    if (rank == 0) {
        for (int i = 0; i < 500; i++)
            send_tally(port, 1, i % 100 == 0 ? LARGE : 8);
        fails(PP_ERR_ARGUMENT, "timeout", pp_leave(port, -2));
        ok(leave(-1));
        shared[STEP] = 1;
        return;
    }
    poll_until(shared[STEP] == 1 && seen.lost == 1);
    assert_int_equal(tallied, rank == 1 ? 500 : 0);
    assert_non_null(strstr(seen.reason, "rank 0 is lost: it left"));
    ok(echo_on(port, 3 - rank, 8));
    close_after_loss();
}

TEST(leaving_times_out_on_a_rank_that_takes_nothing, .ranks = 2)
{
    start_job();
    if (rank == 1) {
        await(seen.lost == 1);
        close_after_loss();
        return;
    }
    uint8_t *bytes = allocate(LARGE);
    fill_pattern(bytes, LARGE, LARGE);
    stop_process((pid_t)shared[PID]);
    ok(pp_post(port, 1, tally, bytes, LARGE, NULL, 0, NO_DONE));
    fails(PP_ERR_TIMEOUT, "delivered", leave(50));
    assert_int_equal(kill((pid_t)shared[PID], SIGCONT), 0);
    free(bytes);
}

TEST(port_that_is_alone_or_not_started_can_leave, .ranks = 1)
{
    ok(pp_leave(NULL, 0));
    ok(leave(0));
    ok(pp_open(NULL, &port));
    start_alone();
    send_tally(port, 0, LARGE);
    ok(leave(-1));
    assert_int_equal(tallied, 1);
}

TEST(disconnecting_a_stopped_rank_returns_buffers_and_tells_the_others, .ranks = 3)
{
    start_job();
    if (rank == 0) {
        uint8_t *bytes = allocate(LARGE);
        struct outcome posted = {0}, call = {0};
        stop_process((pid_t)shared[PID]);
        ok(pp_post_call(port, last, keeper, NULL, 0, &(pp_chunk){bytes, LARGE}, 1, noting(&posted),
                        -1, note_reply, &call, NULL));
        disconnect(last, 20);
        assert_true(posted.status == PP_ERR_PEER_LOST && call.status == PP_ERR_PEER_LOST);
        free(bytes);
        fails(PP_ERR_PEER_LOST, "disconnect", pp_send(port, last, tally, NULL, 0));
        poll_until(shared[STEP] == 1);
        assert_true(seen.lost == 0 && counter("peers_lost") == 0);
        assert_int_equal(kill((pid_t)shared[PID], SIGCONT), 0);
    } else if (rank == 1) {
        await(seen.lost == 1);
        assert_int_equal(seen.last_lost, last);
        ok(echo_on(port, 0, 8));
        shared[STEP] = 1;
    } else {
        await(seen.lost == 2);
    }
    close_after_loss();
}
