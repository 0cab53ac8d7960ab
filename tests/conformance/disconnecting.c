/* Connected peers that leave, hang, die and come back. */
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "harness/service.h"

#define LARGE (is_small ? 300 * KIB : 8 * MIB)

enum { STEP, PID, ECHOES };

/* Rank 0 listens, and rank 1 connects. Returns the other's number. */
static int start_connected(void)
{
    start_alone();
    if (rank == 1)
        return connect_to(0);
    listen_here();
    await(seen.connected >= 1);
    return seen.last_connected;
}

static void send_all_sizes(int peer)
{
    for (int i = 0; i < 2000; i++)
        send_tally(port, peer, (size_t)i);
    static uint8_t bytes[400 * KIB];
    fill_pattern(bytes, sizeof bytes, sizeof bytes);
    insist(port, pp_post(port, peer, tally, bytes, sizeof bytes, NULL, 0, NO_DONE));
    send_tally(port, peer, 8);
}

TEST(disconnect_delivers_and_only_the_other_end_hears_of_a_loss, .ranks = 2)
{
    const int peer = start_connected();
    if (rank == 1) {
        struct outcome call = {0}, left = {0};
        ok(pp_call(port, peer, keeper, NULL, 0, -1, note_reply, &call, NULL));
        send_all_sizes(peer);
        ok(pp_disconnect(port, peer, -1, noting(&left)));
        fails(PP_ERR_PEER_LOST, "disconnect", pp_send(port, peer, tally, NULL, 0));
        ok(outcome_of(port, PP_OK, &left));
        assert_true(call.is_known && call.status == PP_ERR_PEER_LOST);
        disconnect(peer, 0);
    } else {
        await(seen.lost == 1);
        assert_int_equal(tallied, 2002);
        assert_int_equal(seen.last_lost, peer);
        assert_non_null(strstr(seen.reason, "peer 1 is lost"));
        fails(PP_ERR_PEER_LOST, "peer 1 is lost", pp_reply(port, kept, NULL, 0));
        pp_release(port, kept);
    }
    meet_making_progress();
    fails(PP_ERR_PEER_LOST, "peer 1 is lost", pp_send(port, peer, tally, NULL, 0));
    assert_int_equal(seen.lost, rank == 0);
    assert_int_equal(counter("peers_lost"), rank == 0);
    ok(pp_quiesce(port));
}

TEST(close_delivers_to_a_peer_that_computes, .ranks = 2)
{
    const int peer = start_connected();
    if (rank == 0) {
        for (int i = 0; i < 100; i++)
            send_tally(port, peer, 100);
        shared[STEP] = 1;
        close_port();
    } else {
        while (HERE("compute"), shared[STEP] == 0)
            pause_ms(1);
        pause_ms(50);
        await(seen.lost == 1);
        assert_int_equal(tallied, 100);
    }
}

static uint8_t *landing;
static int placed, landed;

PLACER(place_and_stop_the_sender)
{
    chunks[0].data = landing;
    if (placed++ == 0)
        stop_process((pid_t)shared[PID]);
    return PP_OK;
}

HANDLER(count_landed)
{
    landed++;
}

TEST(disconnect_gets_every_buffer_back_from_a_stopped_peer, .ranks = 2)
{
    const pp_action bulk = action_named("bulk", count_landed);
    if (rank == 0)
        ok(pp_set_placer(port, bulk, place_and_stop_the_sender));
    uint8_t *source = allocate(LARGE), *exposed = allocate(LARGE);
    landing = allocate(LARGE);
    fill_pattern(source, LARGE, 1);
    const pp_chunk chunk = {source, LARGE};
    const int peer = start_connected();
    ok(pp_expose(port, exposed, LARGE, PP_READ | PP_WRITE, NULL, NULL, &lent));
    meet();
    const pp_remote remote = borrow(peer);
    ok(put_now(&remote, 0, source, LARGE));
    meet_making_progress();
    if (rank == 1) {
        shared[PID] = getpid();
        ok(pp_post(port, peer, bulk, NULL, 0, &chunk, 1, NO_DONE));
        pp_put(port, &remote, 0, source, LARGE, NO_DONE);
        await(seen.lost == 1);
        meet();
    } else {
        poll_until(placed == 1);
        struct outcome posted = {0}, call = {0}, got = {0};
        ok(pp_post_call(port, peer, echoer, NULL, 0, &chunk, 1, noting(&posted), 50, note_reply,
                        &call, NULL));
        uint8_t *sink = allocate(LARGE);
        insist(port, pp_get(port, &remote, 0, sink, LARGE, noting(&got)));
        await(call.is_known);
        assert_int_equal(call.status, PP_ERR_TIMEOUT);
        assert_int_equal(counter("calls_timed_out"), 1);

        disconnect(peer, 20);
        assert_true(posted.is_known && posted.status == PP_ERR_PEER_LOST && got.is_known);
        assert_int_equal(landed, 1);
        memset(landing, 0, LARGE);
        memset(exposed, 0, LARGE);
        memset(sink, 0, LARGE);
        assert_int_equal(kill((pid_t)shared[PID], SIGCONT), 0);
        meet_making_progress();
        check_zeros(landing, LARGE);
        check_zeros(exposed, LARGE);
        check_zeros(sink, LARGE);
        free(sink);
    }
    if (rank == 1)
        meet();
    close_port();
    free(source);
    free(exposed);
    free(landing);
}

TEST(what_a_client_held_reaches_nothing_after_the_server_restarts, .ranks = 3)
{
    static uint64_t word;
    start_alone();
    ok(pp_expose(port, &word, sizeof word, PP_WRITE, NULL, NULL, &lent));
    if (rank == 0) {
        shared[PID] = getpid();
        listen_on_lasting_port();
        await(kept != NULL);
        _exit(0);
    }
    if (rank == 2) {
        poll_until(shared[STEP] == 1);
        /* The client may hear of the death before the old server's listener is closed. */
        struct pollfd old_server = {(int)syscall(SYS_pidfd_open, shared[PID], 0), POLLIN, 0};
        assert_true(old_server.fd < 0 || (poll(&old_server, 1, -1) == 1 && !close(old_server.fd)));
        shared[FIRST_PORT + rank] = shared[FIRST_PORT];
        listen_here();
        poll_until(shared[STEP] == 2);
        assert_int_equal(word, 2);
        return;
    }
    const int old = connect_to(0);
    const pp_remote old_remote = borrow(old);
    struct outcome call = {0};
    ok(pp_call(port, old, keeper, NULL, 0, -1, note_reply, &call, NULL));
    await(seen.lost == 1);
    assert_true(seen.last_lost == old && call.is_known && call.status == PP_ERR_PEER_LOST);
    shared[STEP] = 1;

    const int new = connect_to(0);
    assert_true(new > old);
    const pp_remote new_remote = borrow(new);
    ok(put_now(&new_remote, 0, &(uint64_t){2}, sizeof word));
    fails(PP_ERR_ACCESS, "not connected", pp_put(port, &old_remote, 0, &(uint64_t){1}, 8, NO_DONE));
    fails(PP_ERR_PEER_LOST, "is lost", pp_send(port, old, tally, NULL, 0));
    shared[STEP] = 2;
}

TEST(connection_survives_broken_links_with_nothing_lost_or_doubled, .ranks = 2, .provider = "tcp")
{
    const int peer = start_connected();
    ok(echo_on(port, peer, 8));
    meet_making_progress();
    for (int i = 0; i < 200; i++) {
        send_tally(port, peer, i % 20 == 0 ? 300 * KIB : 100);
        if (rank == 0 && i % 50 == 25)
            reset_connections();
    }
    await(tallied == 200);
    meet_making_progress();
    assert_true(counter("failovers") > 0 && seen.lost == 0 && tallied == 200);
    meet();
}

/* ---- A client that stops while the server blocks ---- */

/* Rank 1 is the client that stops, and rank 2 calls the server all the while. Returns the stopped
 * client's number on the server, and -1 elsewhere. */
static int start_with_stopped_client(void)
{
    start_alone();
    if (rank == 0) {
        listen_here();
        await(seen.connected == 1);
        const int client = seen.last_connected;
        poll_until(shared[STEP] == 2);
        stop_process((pid_t)shared[PID]);
        return client;
    }
    poll_until(shared[STEP] == rank - 1);
    const int server = connect_to(0);
    struct outcome call = {0};
    if (rank == 1) {
        ok(pp_call(port, server, keeper, NULL, 0, -1, note_reply, &call, NULL));
        shared[PID] = getpid();
    }
    ok(echo_on(port, server, 8));
    shared[STEP] = rank;
    for (; rank == 2 && shared[STEP] != 3; shared[ECHOES]++)
        ok(echo_on(port, server, 8));
    if (rank == 1)
        await(seen.lost == 1 && call.is_known);
    shared[STEP] += rank == 2;
    return -1;
}

static void check_only_the_stopped_client_is_lost(int client, long echoes_before)
{
    assert_true(shared[ECHOES] > echoes_before + 1);
    await(seen.lost == 1);
    assert_int_equal(seen.last_lost, client);
    assert_non_null(strstr(seen.reason, "took nothing for"));
    kill((pid_t)shared[PID], SIGCONT);
    pp_release(port, kept);
    shared[STEP] = 3;
    poll_until(shared[STEP] == 4);
}

#define STOPPED_CLIENT .ranks = 3, .settings = "peer_timeout=2s"

TEST(stopped_client_does_not_hold_pp_flush_for_ever, STOPPED_CLIENT)
{
    const int client = start_with_stopped_client();
    if (client < 0)
        return;
    const long echoes = shared[ECHOES];
    /* Only between hosts does a small parcel need its receiver. */
    static uint8_t bytes[400 * KIB];
    const size_t size = strstr(provider, "tcp") ? 8 : sizeof bytes;
    fill_pattern(bytes, size, size);
    ok(pp_post(port, client, tally, bytes, size, NULL, 0, NO_DONE));
    pp_flush(port);
    check_only_the_stopped_client_is_lost(client, echoes);
}

TEST(stopped_client_does_not_hold_pp_send_for_ever, STOPPED_CLIENT)
{
    const int client = start_with_stopped_client();
    if (client < 0)
        return;
    const long echoes = shared[ECHOES];
    uint8_t bytes[1000];
    fill_pattern(bytes, sizeof bytes, sizeof bytes);
    pp_status status;
    while (HERE("send"), (status = pp_send(port, client, tally, bytes, sizeof bytes)) == PP_OK)
        continue;
    assert_int_equal(status, PP_ERR_PEER_LOST);
    check_only_the_stopped_client_is_lost(client, echoes);
}

TEST(stopped_client_does_not_hold_a_large_pp_reply_for_ever, STOPPED_CLIENT)
{
    const int client = start_with_stopped_client();
    if (client < 0)
        return;
    const long echoes = shared[ECHOES];
    static uint8_t bytes[400 * KIB];
    fails(PP_ERR_PEER_LOST, "while pp_reply waited", pp_reply(port, kept, bytes, sizeof bytes));
    check_only_the_stopped_client_is_lost(client, echoes);
}

/* ---- A full queue at either end ---- */

static pp_action queued;

static int start_connected_with_queue(void)
{
    ok(pp_register_queued(port, "queued", &queued));
    return start_connected();
}

/* Posts until the peer has taken nothing for a while, and returns how many parcels that was. */
static long post_until_held_back(int peer)
{
    static const uint8_t bytes[4000];
    long count = 0;
    for (int idle = 0; idle < 30; idle++)
        for (pp_wait(port, 1); !pp_post(port, peer, queued, bytes, sizeof bytes, NULL, 0, NO_DONE);
             idle = 0)
            assert_in_range((size_t)++count * sizeof bytes, 0, 20 * MIB);
    return count;
}

#define SMALL_QUEUE "receive_budget=256K credit_window=64K"

/* The client takes nothing, but makes calls until `calls` are answered or it is lost. */
static void check_flush_fails_beside_calls(long calls)
{
    const int peer = start_connected_with_queue();
    if (rank == 1) {
        poll_until(shared[STEP] == 1);
        for (; shared[ECHOES] < calls && echo_on(port, peer, 8) == PP_OK; shared[ECHOES]++)
            pp_wait(port, 1);
        disconnect(peer, 0);
        return;
    }
    /* A client that is only slow holds posts back too, so post more than its queue and window take.
     */
    for (size_t count = 0; count * 4000 <= 256 * KIB + 64 * KIB + 4000;)
        count += (size_t)post_until_held_back(peer);
    shared[STEP] = 1;
    assert_int_equal(pp_flush(port), PP_ERR_PEER_LOST);
    assert_true(shared[ECHOES] > 0);
}

TEST(calls_of_a_client_that_takes_nothing_do_not_prolong_pp_flush, .ranks = 2,
     .settings = SMALL_QUEUE " peer_timeout=2s")
{
    check_flush_fails_beside_calls(LONG_MAX);
}

TEST(replies_that_overtook_do_not_hide_the_loss_of_parcels, .ranks = 2, .settings = SMALL_QUEUE)
{
    check_flush_fails_beside_calls(200);
}

static pp_action again;

/* Keeps its rank from quiescence until the client is held back. */
HANDLER(send_again)
{
    if (shared[STEP] == 0)
        ok(pp_send(lane, 0, again, NULL, 0));
}

TEST(full_queue_holds_a_client_back_in_pp_quiesce, .ranks = 2, .settings = SMALL_QUEUE)
{
    again = action_named("again", send_again);
    const int peer = start_connected_with_queue();
    if (rank == 0) {
        ok(pp_send(port, 0, again, NULL, 0));
        ok(pp_quiesce(port));
    } else {
        post_until_held_back(peer);
        shared[STEP] = 1;
        disconnect(peer, 0);
    }
    meet_making_progress();
}

TEST(clients_that_come_and_go_cannot_grow_a_full_queue_for_ever, .ranks = 2,
     .settings = "receive_budget=256K credit_window=8M")
{
    int peer = start_connected_with_queue();
    if (rank == 0) {
        poll_until(shared[STEP] == 1);
        for (const pp_parcel *parcel; pp_take(port, &parcel, 1) == 1;)
            pp_release(port, parcel);
        shared[STEP] = 2;
    } else {
        pp_status status = PP_OK;
        for (int clients = 0; status == PP_OK; clients++) {
            assert_in_range(clients, 0, 200);
            post_until_held_back(peer);
            disconnect(peer, 0);
            status = try_connect(address_of(0), -1, &peer);
        }
        check_failure(status, PP_ERR_REFUSED, "pp_take");
        shared[STEP] = 1;
        poll_until(shared[STEP] == 2);
        ok(echo_on(port, connect_to(0), 8));
    }
    meet_making_progress();
}
