/* The workloads on parcelport, with the calls that ppperf makes. With the arguments
 * `connected IDLE`, the two processes are not ranks of one job, but a client and its server, and
 * the server has IDLE more connections.*/
#include <stdio.h>

#include <parcelport.h>
#include <stdlib.h>

#include "basics.h"
#include "pair.h"
#include "workload.h"

/* The largest body that a frame holds. Anything larger is posted as a chunk. */
enum { MOST_SENT = 4072 };

static pp_port *port;
static pp_action payload, answer, question;
static int peer;
static long arrivals;    /* That nobody has awaited yet. */
static long outstanding; /* Posts whose chunks are still borrowed. */

static void check(pp_status status)
{
    if (status != PP_OK)
        die(pp_strerror(status), pp_last_error());
}

static void make_progress(void)
{
    pp_progress(port);
}

/* Whether the operation must be tried again. */
static bool is_put_off(pp_status status)
{
    if (status == PP_AGAIN)
        make_progress();
    else
        check(status);
    return status == PP_AGAIN;
}

static void await_arrivals(long count)
{
    while (arrivals < count)
        make_progress();
    arrivals -= count;
}

/* ---- Parcels ---- */

static void on_payload(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)user;
    arrivals++;
    if (parcel->status == PP_OK)
        take_payload(parcel->data, parcel->size);
    else
        check(parcel->status);
}

static pp_status place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)lane, (void)parcel, (void)context, (void)user;
    chunks[0].data = work.incoming;
    return PP_OK;
}

static void on_answer(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)lane, (void)parcel, (void)user;
    arrivals++;
}

static void on_done(pp_port *lane, pp_status status, void *user)
{
    (void)lane, (void)user;
    check(status);
    outstanding--;
}

static void post_payload(void)
{
    const pp_chunk chunk = {work.outgoing, work.size};
    while (outstanding == MOST_OUTSTANDING)
        make_progress();
    outstanding++;
    while (is_put_off(pp_post(port, peer, payload, NULL, 0, &chunk, 1, (pp_done){on_done, NULL})))
        continue;
}

static void send_payloads(long count)
{
    if (work.size <= MOST_SENT)
        while (count-- > 0)
            check(pp_send(port, peer, payload, work.outgoing, work.size));
    else
        while (count-- > 0)
            post_payload();
}

static void ping_pong(long count)
{
    while (count-- > 0) {
        (work.leads ? send_payloads : await_arrivals)(1);
        (work.leads ? await_arrivals : send_payloads)(1);
    }
}

static void stream(long count)
{
    for (long window; count > 0; count -= window) {
        window = next_window(count);
        if (work.leads) {
            send_payloads(window);
            await_arrivals(1);
        } else {
            await_arrivals(window);
            check(pp_send(port, peer, answer, NULL, 0));
        }
    }
}

/* ---- Calls ---- */

static void on_question(pp_port *lane, const pp_parcel *parcel, void *user)
{
    on_payload(lane, parcel, user);
    check(pp_reply(lane, parcel, work.outgoing, work.size));
}

static void call(long count)
{
    while (count-- > 0) {
        if (work.leads)
            check(pp_call(port, peer, question, work.outgoing, work.size, -1, on_payload, NULL,
                          NULL));
        await_arrivals(1);
    }
}

/* Keeps a window of calls with deadlines in flight. */
static void call_many(long count)
{
    enum { DEADLINE_MS = 10000 };
    for (long made = 0; work.leads && made < count; made++) {
        while (made - arrivals >= work.window)
            make_progress();
        check(pp_call(port, peer, question, work.outgoing, work.size, DEADLINE_MS, on_payload, NULL,
                      NULL));
    }
    await_arrivals(count);
}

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
static void sleep_until_arrival(void)
{
    while (arrivals == 0)
        check(pp_wait(port, -1));
    arrivals--;
}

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

/* ---- Puts with a signal, and gets ---- */

static pp_remote malloc_region, own_region;

/* A signal is of use only to a rank that then reads the bytes, so this one reads the last. */
static void on_signal(pp_port *lane, int source, uint64_t stamp, void *memory)
{
    (void)lane, (void)source;
    if (((const uint8_t *)memory)[work.size - 1] != stamp)
        die("a signal", "it came without its bytes");
    arrivals++;
}

static void put_ping_pong(long count, const pp_remote *region)
{
    static uint8_t stamp;
    while (count-- > 0) {
        work.outgoing[work.size - 1] = (char)++stamp;
        if (!work.leads)
            await_arrivals(1);
        while (is_put_off(
            pp_put_signal(port, region, 0, work.outgoing, work.size, stamp, (pp_done){0})))
            continue;
        if (work.leads)
            await_arrivals(1);
    }
}

static void put_to_malloc(long count)
{
    put_ping_pong(count, &malloc_region);
}

static void put_to_own(long count)
{
    put_ping_pong(count, &own_region);
}

static void get(long count)
{
    while (work.leads && count-- > 0) {
        outstanding++;
        while (is_put_off(
            pp_get(port, &malloc_region, 0, work.incoming, work.size, (pp_done){on_done, NULL})))
            continue;
        while (outstanding > (count > 0 ? work.window : 0))
            make_progress();
    }
}

static pp_remote trade_regions(void *memory, size_t size)
{
    pp_remote mine;
    check(pp_expose(port, memory, size, PP_READ | PP_WRITE, on_signal, memory, &mine));
    return *(const pp_remote *)pair_swap(&mine, sizeof mine);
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
    check(pp_register(port, "payload", on_payload, NULL, &payload));
    check(pp_set_placer(port, payload, place));
    check(pp_register(port, "answer", on_answer, NULL, &answer));
    check(pp_register(port, "question", on_question, NULL, &question));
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
        {"echo", ping_pong, PING_PONG, .delivers = true, .echoes = true},
        {"stream", stream, ONE_AT_A_TIME, .delivers = true},
        {"stream_read", stream, ONE_AT_A_TIME, .delivers = true, .reads = true},
        {"call", call, PING_PONG, .delivers = true},
        {"calls", call_many, ONE_AT_A_TIME, .delivers = true},
        {"connect", connect_and_call, ONE_AT_A_TIME, .delivers = true},
        {"get", get, .pace = ONE_AT_A_TIME},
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
        void *own;
        char version[64];
        check(pp_alloc(port, PAGE, &own));
        own_region = trade_regions(own, PAGE);
        malloc_region = trade_regions(incoming_memory(), LARGEST_SIZE);
        snprintf(version, sizeof version, "parcelport %s", pp_version());
        serve(version, workloads, make_progress);
    }
    if (port != job)
        check(pp_close(port));
    check(pp_close(job));
    return 0;
}
