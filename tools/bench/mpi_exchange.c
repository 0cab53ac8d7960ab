/* A ring of receives that are always posted, and for each rank a ring of sends. An empty message is
 * a rank's last. */
#include "mpi_exchange.h"

#include <stdlib.h>

#include <mpi.h>

#include "basics.h"

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot follow a request in a ring. */

enum { DEPTH = 8 };

struct ring {
    MPI_Request requests[DEPTH];
    unsigned next;
    char buffers[DEPTH][EXCHANGE_LARGEST];
};

struct exchange exchange;
static struct ring receives, *sends;
static void (*deliver)(const char *items, size_t size);
static int my_rank, ranks, ranks_finished;

static void post_receive(void)
{
    MPI_Irecv(receives.buffers[receives.next], EXCHANGE_LARGEST, MPI_BYTE, MPI_ANY_SOURCE, 0,
              MPI_COMM_WORLD, &receives.requests[receives.next]);
    receives.next = (receives.next + 1) % DEPTH;
}

static void deliver_arrivals(void)
{
    for (;;) {
        int has_arrived, size;
        MPI_Status status;
        MPI_Test(&receives.requests[receives.next], &has_arrived, &status);
        if (!has_arrived)
            return;
        MPI_Get_count(&status, MPI_BYTE, &size);
        ranks_finished += size == 0;
        deliver(receives.buffers[receives.next], (size_t)size);
        post_receive();
    }
}

/* The rank that must take the message may itself be waiting for this one. */
static void finish_send(MPI_Request *request)
{
    for (int is_sent = 0; !is_sent;) {
        deliver_arrivals();
        MPI_Test(request, &is_sent, MPI_STATUS_IGNORE);
    }
}

void exchange_open(const char *batch_size, void (*on_items)(const char *items, size_t size))
{
    char *end;
    exchange.batch_size = strtoul(batch_size, &end, 10);
    if (*end || exchange.batch_size < 1 || exchange.batch_size > EXCHANGE_LARGEST / 2)
        die(batch_size, "not a batch size from 1 to 32768");
    deliver = on_items;
    MPI_Comm_rank(MPI_COMM_WORLD, &my_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    sends = calloc((size_t)ranks, sizeof *sends);
    exchange.batches = calloc((size_t)ranks, sizeof *exchange.batches);
    if (!sends || !exchange.batches)
        die("calloc", "no memory");
    for (int rank = 0; rank < ranks; rank++) {
        exchange.batches[rank].data = sends[rank].buffers[0];
        for (int i = 0; i < DEPTH; i++)
            sends[rank].requests[i] = MPI_REQUEST_NULL;
    }
    for (int i = 0; i < DEPTH; i++)
        post_receive();
    MPI_Barrier(MPI_COMM_WORLD);
}

void exchange_flush(int rank)
{
    struct ring *ring = &sends[rank];
    struct batch *batch = &exchange.batches[rank];
    if (rank == my_rank) {
        deliver(batch->data, batch->size);
        batch->size = 0;
        return;
    }
    MPI_Isend(batch->data, (int)batch->size, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
              &ring->requests[ring->next]);
    ring->next = (ring->next + 1) % DEPTH;
    finish_send(&ring->requests[ring->next]);
    *batch = (struct batch){ring->buffers[ring->next], 0};
}

void exchange_close(void)
{
    for (int rank = 0; rank < ranks; rank++) {
        if (exchange.batches[rank].size > 0)
            exchange_flush(rank);
        if (rank != my_rank)
            exchange_flush(rank);
    }
    while (ranks_finished < ranks - 1)
        deliver_arrivals();
    for (int i = 0; i < DEPTH; i++) {
        for (int rank = 0; rank < ranks; rank++)
            finish_send(&sends[rank].requests[i]);
    }
    for (int i = 0; i < DEPTH; i++) {
        MPI_Cancel(&receives.requests[i]);
        MPI_Wait(&receives.requests[i], MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    free(exchange.batches);
    free(sends);
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */
