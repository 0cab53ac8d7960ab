/* The workloads on any MPI: `mpi [blocking|threads]`. A stream keeps many requests open, and a put
 * waits only for its buffer. With `blocking`, a stream uses MPI_Send and MPI_Recv, and a put waits
 * until it has landed. With `threads`, the library takes calls from several threads. */
#include <stdio.h>
#include <string.h>

#include <mpi.h>

#include "pair.h"
#include "workload.h"

enum { PAYLOAD, OTHER_PAYLOAD, ANSWER };

static bool is_blocking;

/* Nothing has this tag, so it only drives the library. */
static void make_progress(void)
{
    int found;
    MPI_Iprobe(work.leads, ANSWER + 1, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

/* ---- Messages ---- */

static void transfer(bool sending, int size, int tag)
{
    const int peer = work.leads;
    if (sending)
        MPI_Send(work.outgoing, size, MPI_BYTE, peer, tag, MPI_COMM_WORLD);
    else
        MPI_Recv(work.incoming, size, MPI_BYTE, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void ping_pong(long count)
{
    while (iterates(&count)) {
        transfer(work.leads, (int)work.size, PAYLOAD);
        transfer(!work.leads, (int)work.size, PAYLOAD);
    }
}

static void transfer_in_turn(int count)
{
    while (count-- > 0) {
        transfer(work.leads, (int)work.size, PAYLOAD);
        if (!work.leads)
            use_payload();
    }
}

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it takes no notice of `count`. */
static void transfer_together(int count)
{
    static MPI_Request requests[MOST_OUTSTANDING];
    /* gcc takes MPICH's constant for an array that is too short. */
    MPI_Status *volatile no_statuses = MPI_STATUSES_IGNORE;
    const int size = (int)work.size;
    for (int i = 0; i < count; i++)
        if (work.leads)
            MPI_Isend(work.outgoing, size, MPI_BYTE, 1, PAYLOAD, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(work.incoming, size, MPI_BYTE, 0, PAYLOAD, MPI_COMM_WORLD, &requests[i]);
    if (work.leads || !work.reads) {
        MPI_Waitall(count, requests, no_statuses);
        return;
    }
    for (int i = 0; i < count; i++) {
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
        use_payload();
    }
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static void stream(long count)
{
    for (long window; count > 0; count -= window) {
        window = next_window(count);
        for (long left = window; left > 0; left -= MOST_OUTSTANDING)
            (is_blocking ? transfer_in_turn : transfer_together)(
                left < MOST_OUTSTANDING ? (int)left : MOST_OUTSTANDING);
        transfer(!work.leads, 0, ANSWER);
    }
}

static void send_in_turn(long count)
{
    while (count-- > 0)
        transfer(work.leads, (int)work.size, PAYLOAD);
}

static void stream_from_two_threads(long count)
{
    if (work.leads)
        on_two_threads(send_in_turn, count);
    else
        send_in_turn(count);
    transfer(!work.leads, 0, ANSWER);
}

static void stream_mixed(long count)
{
    for (long i = 0; i < count; i++)
        transfer(work.leads, (int)mixed_size(i), i % 2 ? PAYLOAD : OTHER_PAYLOAD);
    transfer(!work.leads, 0, ANSWER);
}

/* Keeps a window of requests in flight. They have no deadline, and no id. */
static void call_many(long count)
{
    for (long sent = 0, answered = 0; answered < count; answered++) {
        for (; work.leads && sent < count && sent - answered < work.window; sent++)
            transfer(true, (int)work.size, PAYLOAD);
        transfer(false, (int)work.size, PAYLOAD);
        if (!work.leads)
            transfer(true, (int)work.size, PAYLOAD);
    }
}

/* The type is made once for many messages. */
static void ping_pong_pages(long count)
{
    MPI_Aint offsets[SCATTERED_PAGES];
    MPI_Datatype pages;
    for (int i = 0; i < SCATTERED_PAGES; i++)
        offsets[i] = (MPI_Aint)work.page_offsets[i];
    MPI_Type_create_hindexed_block(SCATTERED_PAGES, (int)work.size, offsets, MPI_BYTE, &pages);
    MPI_Type_commit(&pages);
    while (iterates(&count))
        for (int half = 0; half < 2; half++)
            if (work.leads == (half == 0))
                MPI_Send(work.outgoing, 1, pages, work.leads, PAYLOAD, MPI_COMM_WORLD);
            else
                MPI_Recv(work.incoming, 1, pages, work.leads, PAYLOAD, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
    MPI_Type_free(&pages);
}

/* ---- Puts and gets. A window is made on first use, since it slows every progress call. ---- */

struct window {
    MPI_Win handle;
    char *memory;
    int looks; /* See await_stamp. */
};

static struct window malloc_window = {.looks = 1}, own_window = {.looks = 64};

static void open_window(struct window *window)
{
    if (window == &own_window) {
        MPI_Win_allocate(PAGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window->memory, &window->handle);
    } else {
        window->memory = incoming_memory();
        MPI_Win_create(window->memory, LARGEST_SIZE, 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                       &window->handle);
    }
    MPI_Win_lock_all(MPI_MODE_NOCHECK, window->handle);
}

static void close_window(struct window *window)
{
    if (!window->memory)
        return;
    MPI_Win_unlock_all(window->handle);
    MPI_Win_free(&window->handle);
}

static void put_ping_pong(long count, struct window *window)
{
    if (!window->memory)
        open_window(window);
    const int size = (int)work.size, peer = work.leads;
    char *last = &window->memory[size - 1];
    *last = 0;
    pair_meet(0, make_progress);
    for (char stamp = 1; iterates(&count); stamp ^= 3) {
        if (!work.leads)
            await_stamp(last, stamp, window->looks, make_progress);
        work.outgoing[size - 1] = stamp;
        MPI_Put(work.outgoing, size, MPI_BYTE, peer, 0, size, MPI_BYTE, window->handle);
        (is_blocking ? MPI_Win_flush : MPI_Win_flush_local)(peer, window->handle);
        if (work.leads)
            await_stamp(last, stamp, window->looks, make_progress);
    }
}

static void put_to_malloc(long count)
{
    put_ping_pong(count, &malloc_window);
}

static void put_to_own(long count)
{
    put_ping_pong(count, &own_window);
}

static void get(long count)
{
    if (!malloc_window.memory)
        open_window(&malloc_window);
    const int size = (int)work.size;
    while (work.leads && iterates(&count)) {
        MPI_Get(work.incoming, size, MPI_BYTE, 1, 0, size, MPI_BYTE, malloc_window.handle);
        MPI_Win_flush_local(1, malloc_window.handle);
    }
}

/* ---- Collectives ---- */

static void barrier(long count)
{
    while (count-- > 0)
        MPI_Barrier(MPI_COMM_WORLD);
}

static void broadcast(long count)
{
    while (count-- > 0)
        MPI_Bcast(work.leads ? work.outgoing : work.incoming, (int)work.size, MPI_BYTE, 0,
                  MPI_COMM_WORLD);
}

static void allreduce(long count)
{
    while (count-- > 0)
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): MPICH's MPI_IN_PLACE is a number. */
        MPI_Allreduce(MPI_IN_PLACE, work.incoming, (int)(work.size / sizeof(double)), MPI_DOUBLE,
                      MPI_SUM, MPI_COMM_WORLD);
}

/* ---- Starting ---- */

static void tell_all(void *data, size_t size)
{
    MPI_Bcast(data, (int)size, MPI_BYTE, 0, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    static const struct workload workloads[] = {
        {"latency", ping_pong, PING_PONG, .delivers = true},
        {"cold", ping_pong, PING_PONG, .delivers = true, .is_cold = true},
        {"pages", ping_pong_pages, PING_PONG, .delivers = true, .is_scattered = true},
        {"mixed", stream_mixed, .pace = ONE_AT_A_TIME},
        {"threads", stream_from_two_threads, ONE_AT_A_TIME, .delivers = true},
        {"calls", call_many, ONE_AT_A_TIME, .delivers = true},
        {"get", get, .pace = ROUND_TRIP},
        {"echo", ping_pong, PING_PONG, .delivers = true, .echoes = true},
        {"stream", stream, ONE_AT_A_TIME, .delivers = true},
        {"stream_read", stream, ONE_AT_A_TIME, .delivers = true, .reads = true},
        {"put", put_to_malloc, .pace = PING_PONG},
        {"put_own", put_to_own, .pace = PING_PONG},
        {"barrier", barrier, .pace = ONE_AT_A_TIME},
        {"broadcast", broadcast, ONE_AT_A_TIME, .delivers = true},
        {"allreduce", allreduce, .pace = ONE_AT_A_TIME},
        {0},
    };
    int rank;
    char version[64];
    const bool has_threads = argc > 1 && strcmp(argv[1], "threads") == 0;
    MPI_Init_thread(&argc, &argv, has_threads ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &(int){0});
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    is_blocking = argc > 1 && strcmp(argv[1], "blocking") == 0;
#ifdef OPEN_MPI
    snprintf(version, sizeof version, "Open MPI %d.%d.%d", OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION,
             OMPI_RELEASE_VERSION);
#else
    snprintf(version, sizeof version, "MPICH %s", MPICH_VERSION);
#endif
    pair_up(rank == 0, tell_all);
    serve(version, workloads, make_progress);
    close_window(&malloc_window);
    close_window(&own_window);
    MPI_Finalize();
    return 0;
}
