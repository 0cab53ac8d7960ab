/* A server's memory, descriptors and threads, while many clients come, stay and are killed. */
#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness/footprint.h"
#include "harness/service.h"

enum { STEP, SERVER_STEP, CLIENT_HAS_STOPPED };

/* The clients have finished this step. Measures the server once it has let all but `staying` go. */
static struct footprint measure_after(long step, int staying)
{
    poll_until(shared[STEP] == step && seen.connected - seen.lost == staying);
    pp_wait(port, 100);
    const struct footprint footprint = footprint_now();
    shared[SERVER_STEP] = step;
    return footprint;
}

static void finish_step(long step)
{
    shared[STEP] = step;
    poll_until(shared[SERVER_STEP] == step);
}

static int rounds_from(const char *variable, int otherwise)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : otherwise;
}

/* rxm keeps an entry for every address that it has ever been given. */
static bool forgets_peers(void)
{
    return !strstr(provider, "ofi:");
}

static void connect_in_turn(int count)
{
    for (int i = 0; i < count; i++) {
        const int peer = connect_to(0);
        ok(echo_on(port, peer, 8));
        disconnect(peer, 0);
        renew_deadline();
    }
}

static uint8_t striped[MIB];

/* A verbs rail allocates 2 MiB when it is first used, and a pool keeps its largest size. A slow
 * connection may use another rail, or overlap with the last one. So both happen before the first
 * measurement. */
static void use_every_rail_and_overlap(void)
{
    int peers[4];
    for (size_t i = 0; i < COUNT_OF(peers); i++) {
        peers[i] = connect_to(0);
        const pp_remote remote = borrow(peers[i]);
        ok(put_now(&remote, 0, striped, sizeof striped));
    }
    for (size_t i = 0; i < COUNT_OF(peers); i++)
        disconnect(peers[i], 0);
}

TEST(server_does_not_grow_with_connections_in_turn, .ranks = 2)
{
    const int count = is_small || !forgets_peers() ? 20 : rounds_from("CONNECTIONS", 1000);
    start_alone();
    if (rank == 1) {
        use_every_rail_and_overlap();
        connect_in_turn(count < 1000 ? count : 1000);
        finish_step(1);
        connect_in_turn(count);
        finish_step(2);
        return;
    }
    ok(pp_expose(port, striped, sizeof striped, PP_WRITE, NULL, NULL, &lent));
    listen_here();
    const struct footprint before = measure_after(1, 0), after = measure_after(2, 0);
    assert_int_equal(after.threads, before.threads);
    if (!forgets_peers())
        return;
    /* The service thread may close the last socket after the lane has seen its client go. */
    poll_until(footprint_now().descriptors <= before.descriptors);
    /* With 1,000 connections, even the smallest allocation for each would exceed this. */
    assert_in_range(after.heap, 0, before.heap + 24 * KIB);
}

/* A first connection opens the rails, which may take longer than any delay before the kill. So a
 * client that is to die in a handshake or at work makes one connection before that delay begins. */
static _Noreturn void be_busy_client(bool is_prepared)
{
    ok(pp_open(NULL, &port));
    start_alone();
    if (is_prepared)
        connect_in_turn(1);
    kill(getppid(), SIGUSR1);
    const int peer = connect_to(0);
    const pp_remote remote = borrow(peer);
    static uint8_t bytes[300 * KIB];
    for (;;) {
        ok(echo_on(port, peer, (size_t[]){8, 6000, sizeof bytes}[random_below(3)]));
        ok(put_now(&remote, 0, bytes, sizeof bytes));
    }
}

static void kill_clients(int count)
{
    sigset_t started;
    sigemptyset(&started);
    sigaddset(&started, SIGUSR1);
    sigprocmask(SIG_BLOCK, &started, NULL);
    for (int i = 0; i < count; i++) {
        const pid_t client = fork();
        if (client == 0)
            be_busy_client(i % 2);
        assert_int_equal(TEMP_FAILURE_RETRY(sigwaitinfo(&started, NULL)), SIGUSR1);
        /* The delays spread evenly over the orders of magnitude, so many end in the handshake. */
        usleep((useconds_t)random_below((size_t)32 << random_below(11)));
        int status;
        kill(client, SIGKILL);
        assert_int_equal(waitpid(client, &status, 0), client);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        renew_deadline();
    }
}

static void kill_clients_under_load(void)
{
    static uint8_t exposed[300 * KIB];
    if (rank == 2) {
        close_port();
        kill_clients(20);
        shared[STEP] = 1;
        while (HERE("await the server"), shared[SERVER_STEP] != 1)
            pause_ms(1);
        kill_clients(rounds_from("KILLS", 100));
        shared[STEP] = 2;
        return;
    }
    start_alone();
    if (rank == 1) {
        const int peer = connect_to(0);
        while (shared[SERVER_STEP] != 2)
            ok(echo_on(port, peer,
                       shared[STEP] == shared[SERVER_STEP] && random_below(8) == 0 ? 300 * KIB
                                                                                   : 8));
        shared[CLIENT_HAS_STOPPED] = true;
        return;
    }
    ok(pp_expose(port, exposed, sizeof exposed, PP_WRITE, NULL, NULL, &lent));
    listen_here();
    const struct footprint before = measure_after(1, 1);
    struct footprint after = measure_after(2, 1);
    assert_true(seen.lost > 0);
    assert_int_equal(after.threads, before.threads);
    poll_until((after = footprint_now()).descriptors <= before.descriptors);
    /* The pools keep spare buffers for the most transfers that were ever under way. */
    assert_in_range(after.heap, 0, before.heap + 3 * MIB);
    poll_until(shared[CLIENT_HAS_STOPPED]);
}

TEST(clients_killed_at_any_moment_leave_nothing_behind_on_shm, .ranks = 3, .provider = "shm")
{
    kill_clients_under_load();
}

TEST(clients_killed_at_any_moment_leave_nothing_behind_on_tcp, .ranks = 3, .provider = "tcp")
{
    kill_clients_under_load();
}

TEST(idle_client_costs_little_memory_two_descriptors_and_no_thread, .ranks = 2, .provider = "tcp")
{
    enum { CLIENTS = 200 };
    start_alone();
    if (rank == 1) {
        ok(echo_on(port, connect_to(0), 8));
        finish_step(1);
        for (int i = 0; i < CLIENTS; i++)
            ok(echo_on(port, connect_to(0), 8));
        finish_step(2);
        return;
    }
    listen_here();
    const struct footprint before = measure_after(1, 1);
    const size_t resident = kernel_figure("/proc/self/status", "VmRSS:");
    poll_until(shared[STEP] == 2);
    const size_t grown = kernel_figure("/proc/self/status", "VmRSS:") - resident;
    const struct footprint after = measure_after(2, 1 + CLIENTS);
    assert_int_equal(after.threads, before.threads);
    assert_in_range(after.descriptors, 0, before.descriptors + 2 * CLIENTS);
    assert_in_range(grown / CLIENTS, 0, 64 * KIB);
}

static void send_bursts(int peer)
{
    for (int i = 0; i < 100; i++)
        send_tally(port, peer, 3000);
}

TEST(idle_tcp_peer_keeps_little_memory_after_a_burst, .ranks = 2, .provider = "tcp")
{
    enum { PEERS = 400 };
    start_alone();
    if (rank == 0)
        listen_here();
    else
        connect_in_turn(1);
    meet_making_progress();
    const size_t heap = footprint_now().heap;
    const size_t resident = kernel_figure("/proc/self/status", "VmRSS:");
    for (int i = 0; rank == 1 && i < PEERS; i++)
        connect_to(0);
    poll_until(rank == 1 || seen.connected == 1 + PEERS);
    /* Both ends number their peers in order, after the one that has left. */
    for (int peer = 2; peer < 2 + PEERS; peer++)
        send_bursts(peer);
    await(tallied == PEERS * 100);
    poll_until(footprint_now().heap < heap + 32 * KIB * PEERS);
    /* The lane's receives do not grow with the peers. */
    poll_until(kernel_figure("/proc/self/status", "VmRSS:") <
               resident + 32 * KIB * PEERS + 12 * MIB);
    meet_making_progress();
}
