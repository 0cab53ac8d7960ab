/* The workloads on parcelport, with the calls that ppperf makes. With the arguments
 * `connected IDLE`, the two processes are not ranks of one job, but a client and its server, and
 * the server has IDLE more connections.*/
#include "ours.h"

#include <stdio.h>
#include <stdlib.h>

#include "pair.h"

pp_port *port;
int peer;
long arrivals, outstanding;

/* ---- Connecting ---- */

static char address[256];

static int connect_to_server(void)
{
    int server;
    outstanding++;
    check(pp_connect(port, address, -1, &server, (pp_done){on_done, NULL}));
    while (outstanding > 0)
        check(pp_wait(port, -1));
    return server;
}

/* Sleeps, so that the threads which make the connection get a processor. */
static void connect_and_call(long count)
{
    while (count-- > 0) {
        const int server = work.leads ? connect_to_server() : -1;
        if (work.leads)
            check(pp_call(port, server, question, work.outgoing, work.size, -1, on_payload, NULL,
                          NULL));
        sleep_until_arrival();
        if (work.leads)
            check(pp_disconnect(port, server, 0, (pp_done){0}));
    }
}

/* ---- Collectives, and nothing at all ---- */

static void barrier(long count)
{
    while (count-- > 0)
        check(pp_barrier(port));
}

static void broadcast(long count)
{
    while (count-- > 0)
        check(pp_broadcast(port, 0, work.leads ? work.outgoing : work.incoming, work.size));
}

static void allreduce(long count)
{
    while (count-- > 0)
        check(pp_allreduce(port, work.incoming, work.size / sizeof(double), PP_DOUBLE, PP_SUM));
}

static void find_nothing(long count)
{
    while (count-- > 0)
        if (pp_progress(port) != 0)
            die("pp_progress", "it found something");
}

/* ---- Starting ---- */

static void tell_all(void *data, size_t size)
{
    check(pp_broadcast(port, 0, data, size));
    check(pp_quiesce(port));
}

static void open_port(void)
{
    check(pp_open(NULL, &port));
    register_actions();
}

static void start(void)
{
    open_port();
    check(pp_start(port));
    if (pp_size(port) < 2)
        die("usage", "start it with `pprun -n 2`");
    peer = !pp_rank(port);

    /* Further ranks are there to be linked with, and then sleep in pp_close. */
    for (int rank = 0; rank < pp_size(port); rank++)
        if (rank != pp_rank(port))
            check(pp_send(port, rank, answer, NULL, 0));
    check(pp_quiesce(port));
    arrivals = 0;
}

static pp_status exchange_alone(const void *mine, void *everyones, size_t size, void *user)
{
    (void)user;
    memcpy(everyones, mine, size);
    return PP_OK;
}

static void on_connect(pp_port *lane, int client, void *user)
{
    (void)lane, (void)user;
    peer = peer < 0 ? client : peer;
}

/* Moves to a port that is a job of its own, and connects that port to the other process's. */
static void become_connected(long idle)
{
    open_port();
    check(pp_start_with(port, 0, 1, exchange_alone, NULL));
    peer = -1;
    work.incoming = incoming_memory();
    if (!pair_leads()) {
        check(pp_listen(port, "127.0.0.1:0", on_connect, NULL));
        snprintf(address, sizeof address, "%s", pp_address(port));
    }
    memcpy(address, pair_swap(address, sizeof address), sizeof address);
    for (long i = 0; i <= idle; i++) {
        const int server = pair_leads() ? connect_to_server() : -1;
        if (pair_leads())
            check(pp_call(port, server, question, NULL, 0, -1, on_payload, NULL, NULL));
        on_connect(port, server, NULL);
        sleep_until_arrival();
    }
}

int main(int argc, char **argv)
{
    static const struct workload workloads[] = {
        {"latency", ping_pong, PING_PONG, .delivers = true},
        {"cold", ping_pong, PING_PONG, .delivers = true, .is_cold = true},
        {"wait", ping_pong_in_wait, PING_PONG, .delivers = true},
        {"epoll", ping_pong_in_epoll, PING_PONG, .delivers = true},
        {"pages", ping_pong_pages, PING_PONG, .delivers = true, .is_scattered = true},
        {"mixed", stream_mixed, .pace = ONE_AT_A_TIME},
        {"threads", stream_from_two_threads, ONE_AT_A_TIME, .delivers = true},
        {"handled", stream_handled, .pace = ONE_AT_A_TIME},
        {"kept", stream_kept, .pace = ONE_AT_A_TIME},
        {"queued", stream_queued, .pace = ONE_AT_A_TIME},
        {"echo", ping_pong, PING_PONG, .delivers = true, .echoes = true},
        {"stream", stream, ONE_AT_A_TIME, .delivers = true},
        {"stream_read", stream, ONE_AT_A_TIME, .delivers = true, .reads = true},
        {"call", call, PING_PONG, .delivers = true},
        {"calls", call_many, ONE_AT_A_TIME, .delivers = true},
        {"connect", connect_and_call, ONE_AT_A_TIME, .delivers = true},
        {"get", get, .pace = ROUND_TRIP},
        {"gets", get, .pace = ONE_AT_A_TIME},
        {"get_pages", get_pages, ROUND_TRIP, .is_scattered = true},
        {"put_pages", put_pages, PING_PONG, .delivers = true, .is_scattered = true},
        {"put", put_to_malloc, .pace = PING_PONG},
        {"put_own", put_to_own, .pace = PING_PONG},
        {"barrier", barrier, .pace = ONE_AT_A_TIME},
        {"broadcast", broadcast, ONE_AT_A_TIME, .delivers = true},
        {"allreduce", allreduce, .pace = ONE_AT_A_TIME},
        {"progress", find_nothing, .pace = ONE_AT_A_TIME},
        {0},
    };
    start();
    pair_up(pp_rank(port) == 0, tell_all);
    pp_port *job = port;
    if (argc == 3 && strcmp(argv[1], "connected") == 0)
        become_connected(strtol(argv[2], NULL, 10));
    if (pp_rank(job) < 2) {
        char version[64];
        trade_regions();
        snprintf(version, sizeof version, "parcelport %s", pp_version());
        serve(version, workloads, make_progress);
    }
    if (port != job)
        check(pp_close(port));
    check(pp_close(job));
    return 0;
}
