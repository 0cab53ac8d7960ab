/* pp_listen and pp_connect, and what works with a connected peer. */
#include "harness/service.h"
#include "system/net/channel.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#define LARGE (is_small ? 300 * KIB : 3 * MIB)

enum { STEP };
static const size_t sizes[] = {0, 8, 1000, 5000, 70 * KIB, 300 * KIB};

static uint64_t peer_counter(int peer, const char *name)
{
    uint64_t value;
    ok(pp_peer_counter(port, peer, name, &value));
    return value;
}

TEST(parcels_and_calls_go_both_ways_between_two_lone_processes, .ranks = 2)
{
    start_alone();
    if (rank == 0) {
        listen_here();
        await(seen.connected == 1);
    }
    const int peer = rank == 0 ? seen.last_connected : connect_to(0);
    assert_int_equal(peer, 1);
    assert_string_equal(pp_provider_name(port, peer), provider);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        send_tally(port, peer, sizes[i]);
        ok(echo_on(port, peer, sizes[i]));
    }
    for (int i = 0; i < 1000; i++)
        send_tally(port, peer, 8);
    ok(echo_on(port, peer, LARGE));
    await(tallied == 1000 + (int)COUNT_OF(sizes));
    meet_making_progress();
    ok(pp_flush(port));
    assert_int_equal(counter("peers_connected"), 1);
    assert_int_equal(counter("parcels_sent"), 1000 + 3 * COUNT_OF(sizes) + 2);
    assert_in_range(peer_counter(peer, "bytes_sent"), 2 * LARGE, 2 * LARGE + 2 * MIB);
    assert_in_range(peer_counter(peer, "bytes_received"), 2 * LARGE, 2 * LARGE + 2 * MIB);
    assert_int_equal(peer_counter(peer, "calls_pending"), 0);
    meet();
}

static int signals;

SIGNAL(count_signal)
{
    assert_int_equal(source, seen.last_connected);
    assert_int_equal(value, 7);
    signals++;
}

TEST(accesses_reach_a_connected_peers_region, .ranks = 2)
{
    start_alone();
    uint8_t *data;
    ok(pp_alloc(port, LARGE, (void **)&data));
    if (rank == 0) {
        ok(pp_expose(port, data, LARGE, PP_READ | PP_WRITE, count_signal, NULL, &lent));
        listen_here();
        await(signals == 2);
        check_pattern(data, LARGE, 2);
        meet_making_progress();
        ok(pp_withdraw(port, &lent));
        meet();
        meet_making_progress();
        return;
    }
    const int peer = connect_to(0);
    const pp_remote remote = borrow(peer);
    int owner;
    uint64_t size, previous = 0;
    unsigned rights;
    ok(pp_describe(port, &remote, &owner, &size, &rights));
    assert_true(owner == peer && size == LARGE && rights == (PP_READ | PP_WRITE));

    ok(signal_now(&remote, 0, &(uint64_t){40}, 8, 7));
    ok(atomic_now(&remote, 0, PP_ATOMIC_ADD, 2, 0, &previous));
    assert_int_equal(previous, 40);
    fill_pattern(data, LARGE, 1);
    ok(put_now(&remote, 0, data, LARGE));
    memset(data, 0, LARGE);
    ok(get_now(&remote, 0, data, LARGE));
    check_pattern(data, LARGE, 1);
    fill_pattern(data, LARGE, 2);
    ok(signal_now(&remote, 0, data, LARGE, 7));
    meet_making_progress();
    meet();
    assert_int_equal(get_now(&remote, 0, data, LARGE), PP_ERR_ACCESS);
    /* The next region's id cannot be told from this one's, and a changed id is noticed. */
    pp_remote next = remote;
    next.opaque[0]++;
    fails(PP_ERR_ACCESS, "damaged", pp_describe(port, &next, NULL, NULL, NULL));
    meet_making_progress();
}

TEST(client_that_starts_first_waits_for_the_server, .ranks = 2)
{
    start_alone();
    if (rank == 0) {
        listen_on_lasting_port();
        reopen(NULL);
        start_alone();
    }
    meet();
    if (rank == 1) {
        int peer;
        fails(PP_ERR_TIMEOUT, "Connection refused", try_connect(address_of(0), 1500, &peer));
        shared[STEP] = 1;
        ok(echo_on(port, connect_to(0), 8));
    } else {
        poll_until(shared[STEP] == 1);
        pause_ms(50);
        listen_here();
    }
    meet_making_progress();
}

TEST(two_processes_connect_to_each_other_at_once, .ranks = 2)
{
    start_alone();
    listen_here();
    meet();
    const int called = connect_to(!rank);
    await(seen.connected == 1);
    assert_int_not_equal(called, seen.last_connected);
    ok(echo_on(port, called, 8));
    ok(echo_on(port, seen.last_connected, LARGE));
    meet_making_progress();
}

static atomic_int arrived_on[MAX_LANES];

HANDLER(note_lane)
{
    const int sending_lane = *(const int *)parcel->data;
    assert_ptr_equal(lane, pp_lane(lane, sending_lane % pp_lane_count(lane)));
    ok(pp_reply(lane, parcel, NULL, 0));
    arrived_on[sending_lane]++;
}

HANDLER(count_reply)
{
    ok(parcel->status);
    assert_ptr_equal(lane, user);
    tallied++;
}

static void poll_lanes(void)
{
    for (int i = 0; i < pp_lane_count(port); i++)
        pp_wait(pp_lane(port, i), i == 0);
}

TEST(ends_with_different_lanes_and_actions_use_what_they_share, .ranks = 2)
{
    reopen(rank == 0 ? "lanes=2" : "lanes=3");
    const pp_action own = action_named(rank == 0 ? "a server's" : "z client's", count_into);
    const pp_action which = action_named("which lane", note_lane);
    start_alone();
    if (rank == 0) {
        listen_here();
        await(seen.connected == 1);
    }
    const int peer = rank == 0 ? seen.last_connected : connect_to(0);
    fails(PP_ERR_NO_ACTION, "peer 1 has no handler", pp_send(port, peer, own, NULL, 0));
    for (int i = 0; i < pp_lane_count(port); i++)
        ok(pp_call(pp_lane(port, i), peer, which, &i, sizeof i, -1, count_reply, pp_lane(port, i),
                   NULL));
    const int their_lanes = rank == 0 ? 3 : 2;
    for (int i = 0; i < their_lanes; i++)
        while (HERE("poll the lanes"), arrived_on[i] == 0 || tallied < pp_lane_count(port))
            poll_lanes();
    shared[STEP]++;
    while (HERE("poll the lanes"), shared[STEP] < 2)
        poll_lanes();
}

static void note_early_connect(UNUSED pp_port *lane, UNUSED int peer, UNUSED void *user)
{
    assert_int_equal(tallied, 0);
    seen.connected++;
}

TEST(no_lane_handles_a_parcel_before_the_connect_handler_has_run, .ranks = 2, .settings = "lanes=2")
{
    start_alone();
    if (rank == 1) {
        send_tally(pp_lane(port, 1), connect_to(0), 8);
        ok(pp_flush(pp_lane(port, 1)));
        shared[STEP] = 1;
    } else {
        ok(pp_listen(port, "localhost:0", note_early_connect, NULL));
        shared[FIRST_PORT] = strtol(strrchr(pp_address(port), ':') + 1, NULL, 10);
        while (HERE("poll lane 1"), shared[STEP] == 0)
            pp_wait(pp_lane(port, 1), 1);
        pp_wait(pp_lane(port, 1), 20);
        assert_int_equal(tallied + seen.connected, 0);
        await(seen.connected == 1);
        await_on(pp_lane(port, 1), tallied == 1);
    }
    meet();
}

TEST(caller_is_told_why_it_is_refused, .ranks = 2)
{
    int peer;
    reopen(rank == 0 ? "max_peers=1" : "service_secret=wrong");
    start_alone();
    if (rank == 0) {
        listen_here();
        meet_making_progress();
        assert_int_equal(seen.connected, 2);
        return;
    }
    fails(PP_ERR_REFUSED, "PP_SERVICE_SECRET", try_connect(address_of(0), -1, &peer));
    reopen(strcmp(provider, "shm") == 0 ? "provider=tcp" : "provider=shm");
    start_alone();
    fails(PP_ERR_REFUSED, "no provider joins", try_connect(address_of(0), -1, &peer));
    reopen(NULL);
    start_alone();
    /* The listener counts a caller until it has seen that caller go. */
    int first;
    while (try_connect(address_of(0), -1, &first) != PP_OK)
        assert_non_null(strstr(pp_last_error(), "max_peers"));
    fails(PP_ERR_REFUSED, "max_peers", try_connect(address_of(0), -1, &peer));
    ok(echo_on(port, first, 8));
    disconnect(first, -1);
    while (try_connect(address_of(0), -1, &peer) != PP_OK)
        assert_non_null(strstr(pp_last_error(), "max_peers"));
    assert_true(peer > first);
    ok(echo_on(port, peer, 8));
    meet_making_progress();
}

static int connect_plainly(int listener)
{
    const struct sockaddr_in address = {
        AF_INET, htons((uint16_t)strtol(strchr(address_of(listener), ':') + 1, NULL, 10)),
        .sin_addr = {htonl(INADDR_LOOPBACK)}};
    const int fd = socket(AF_INET, SOCK_STREAM, 0);
    assert_int_equal(connect(fd, (const struct sockaddr *)&address, sizeof address), 0);
    return fd;
}

TEST(another_wire_version_is_told_so_and_silent_callers_delay_nobody, .ranks = 2)
{
    start_alone();
    if (rank == 0) {
        listen_here();
        meet_making_progress();
        assert_int_equal(seen.connected, 1);
        return;
    }
    const uint32_t hello[] = {PPI_NET_HELLO, sizeof(uint32_t), 999};
    struct {
        struct ppi_message_header header;
        char text[256];
    } answer = {0};
    int fds[100];
    for (size_t i = 0; i < COUNT_OF(fds); i++) {
        fds[i] = connect_plainly(0);
        assert_int_equal(write(fds[i], hello, i % sizeof hello), i % sizeof hello);
    }
    const int fd = connect_plainly(0);
    assert_int_equal(write(fd, hello, sizeof hello), sizeof hello);
    assert_true(recv(fd, &answer, sizeof answer - 1, MSG_WAITALL) > 0);
    assert_int_equal(answer.header.type, PPI_NET_REFUSAL);
    assert_non_null(strstr(answer.text, "wire version 999"));
    ok(echo_on(port, connect_to(0), 8));
    close(fd);
    for (size_t i = 0; i < COUNT_OF(fds); i++)
        close(fds[i]);
    meet_making_progress();
}

/* A caller needs a descriptor for its session and others for its link, and any may be lacking. */
static void run_out_of_descriptors(void)
{
    enum { LIMIT = 200, MOST_LEFT = 48 };
    int fillers[LIMIT], filled = 0, peer, first = -1;
    start_alone();
    if (rank == 0)
        listen_here();
    else
        ok(echo_on(port, first = connect_to(0), 8));
    meet_making_progress();
    if (rank == 0)
        assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){LIMIT, LIMIT}), 0);
    for (int left = 0; left <= MOST_LEFT; left += left < 4 ? 1 : 11) {
        for (int fd; rank == 0 && (fd = open("/dev/null", O_RDONLY)) >= 0;)
            fillers[filled++] = fd;
        for (int i = 0; i < left && filled > 0; i++)
            close(fillers[--filled]);
        meet();
        const pp_status status = rank == 0 ? PP_OK : try_connect(address_of(0), -1, &peer);
        if (rank == 1 && (left == 0 || status != PP_OK))
            assert_true(status == PP_ERR_REFUSED && strstr(pp_last_error(), "too many open files"));
        else if (rank == 1)
            ok(echo_on(port, peer, 8));
        if (rank == 1)
            ok(echo_on(port, first, 8));
        meet_making_progress();
    }
    while (filled > 0)
        close(fillers[--filled]);
    meet();
    if (rank == 1)
        ok(echo_on(port, connect_to(0), 8));
    meet_making_progress();
}

TEST(listener_with_no_descriptors_refuses_at_once_on_shm, .ranks = 2, .provider = "shm")
{
    run_out_of_descriptors();
}

TEST(listener_with_no_descriptors_refuses_at_once_on_tcp, .ranks = 2, .provider = "tcp")
{
    run_out_of_descriptors();
}

TEST(bad_arguments_are_refused, .ranks = 2)
{
    int peer;
    uint64_t value;
    fails(PP_ERR_STATE, "pp_start", pp_listen(port, NULL, NULL, NULL));
    fails(PP_ERR_STATE, "pp_start", pp_connect(port, "127.0.0.1:1", 0, &peer, NO_DONE));
    start_alone();
    assert_null(pp_address(port));
    const char *const places[] = {
        "", "5000", "127.0.0.1", "127.0.0.1:", ":65536", ":1x", "a,b:1", "::1:5"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        fails(PP_ERR_ARGUMENT, "host:port", pp_listen(port, places[i], NULL, NULL));
        fails(PP_ERR_ARGUMENT, "host:port", pp_connect(port, places[i], 0, &peer, NO_DONE));
    }
    fails(PP_ERR_ARGUMENT, "a place", pp_connect(port, "127.0.0.1:1", 0, NULL, NO_DONE));
    fails(PP_ERR_ARGUMENT, "no rank 1", pp_send(port, 1, tally, NULL, 0));
    fails(PP_ERR_ARGUMENT, "connected peer", pp_disconnect(port, 1, 0, NO_DONE));
    fails(PP_ERR_ARGUMENT, "no counter", pp_peer_counter(port, 0, "speed", &value));
    fails(PP_ERR_ARGUMENT, "its peers", pp_peer_counter(port, 1, "bytes_sent", &value));
    if (rank == 0) {
        listen_here();
        fails(PP_ERR_STATE, "listening already", pp_listen(port, NULL, NULL, NULL));
    } else {
        fails(PP_ERR_PROVIDER, "pp_listen: port", pp_listen(port, address_of(0), NULL, NULL));
    }
    meet();
}

TEST(close_cancels_a_connect, .ranks = 2)
{
    start_alone();
    listen_on_lasting_port();
    reopen(NULL);
    start_alone();
    int peer = -1;
    struct outcome outcome = {0};
    ok(pp_connect(port, address_of(rank), -1, &peer, noting(&outcome)));
    close_port();
    assert_true(outcome.is_known && outcome.status == PP_ERR_CANCELED && peer == -1);
}

/* Ranks 0 and 1 are a job, and rank 2 is its client. */
static pp_status exchange_in_pair(const void *mine, void *everyones, size_t size, void *user)
{
    uint8_t *all = allocate(3 * size), *zeros = calloc(1, size);
    ok(exchange_outside(mine ? mine : zeros, all, size, user));
    if (everyones)
        memcpy(everyones, all, 2 * size);
    free(all);
    free(zeros);
    return PP_OK;
}

static pp_status announce_and_exchange(const void *mine, void *everyones, size_t size, void *user)
{
    shared[STEP] = (long)size;
    return exchange_in_pair(mine, everyones, size, user);
}

TEST(client_has_no_part_in_the_servers_job, .ranks = 3)
{
    if (rank == 2) {
        start_alone();
        while (HERE("await the size of the exchange"), shared[STEP] == 0)
            pause_ms(1);
        exchange_in_pair(NULL, NULL, (size_t)shared[STEP], NULL);
        const int peer = connect_to(1);
        while (shared[STEP] != -1)
            send_tally(port, peer, 8);
        pp_abort(port, 0);
    }
    register_service();
    ok(pp_start_with(port, rank, 2, announce_and_exchange, NULL));
    if (rank == 1) {
        listen_here();
        await(seen.connected == 1 && tallied > 1);
        assert_int_equal(seen.last_connected, 2);
    }
    for (int i = 0; i < 3; i++) {
        send_tally(port, !rank, LARGE);
        ok(pp_quiesce(port));
    }
    if (rank == 1) {
        shared[STEP] = -1;
        await(seen.lost == 1);
        assert_int_equal(seen.last_lost, 2);
    }
    ok(pp_barrier(port));
    ok(pp_quiesce(port));
    assert_int_equal(seen.lost, rank);
}
