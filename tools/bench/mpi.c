/* The workloads on any MPI: `mpi [blocking]`. A stream keeps many requests open, and a put waits
 * only for its buffer. With `blocking`, a stream uses MPI_Send and MPI_Recv, and a put waits until
 * it has landed. */
#include <stdio.h>
#include <string.h>

#include <mpi.h>

#include "pair.h"
#include "workload.h"

enum { PAYLOAD, ANSWER };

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
    while (count-- > 0) {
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

/* ---- Puts. A window is made on first use, since an open one adds to every progress call. ---- */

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
        MPI_Win_create(window->memory, PAGE, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window->handle);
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
    for (char stamp = 1; count-- > 0; stamp ^= 3) {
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
    MPI_Init(&argc, &argv);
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
