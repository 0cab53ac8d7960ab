/* A ring of receives that are always posted, and for each rank a ring of sends. An empty message is
 * a rank's last. */
#include "mpi_exchange.h"

#include <stdlib.h>

#include <mpi.h>

#include "basics.h"

/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it cannot follow a request in a ring. */

enum { DEPTH = 8 };

struct slot {
    MPI_Request request;
    struct slot *next; /* Linked, since clang-tidy 14 crashes on a request at a variable index. */
    char buffer[EXCHANGE_LARGEST];
};

struct exchange exchange;
static struct slot *receiving; /* The oldest receive. */
static struct slot **filling;  /* By rank, the slot that has its batch. */
static void (*deliver)(const char *items, size_t size);
static int my_rank, ranks, ranks_finished;

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        die("calloc", "no memory");
    return memory;
}

/* It lasts until the process ends. */
static struct slot *new_ring(void)
{
    struct slot *slots = allocate(DEPTH, sizeof *slots);
    for (int i = 0; i < DEPTH; i++) {
        slots[i].request = MPI_REQUEST_NULL;
        slots[i].next = &slots[(i + 1) % DEPTH];
    }
    return slots;
}

static void post_receive(void)
{
    MPI_Irecv(receiving->buffer, EXCHANGE_LARGEST, MPI_BYTE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD,
              &receiving->request);
    receiving = receiving->next;
}

static void deliver_arrivals(void)
{
    for (;;) {
        int has_arrived, size;
        MPI_Status status;
        MPI_Test(&receiving->request, &has_arrived, &status);
        if (!has_arrived)
            return;
        MPI_Get_count(&status, MPI_BYTE, &size);
        ranks_finished += size == 0;
        deliver(receiving->buffer, (size_t)size);
        post_receive();
    }
}

/* The rank that must take that slot's last message may itself be waiting for this one. */
static void take_next_slot(int rank)
{
    struct slot *slot = filling[rank] = filling[rank]->next;
    for (int is_sent = 0; !is_sent;) {
        deliver_arrivals();
        MPI_Test(&slot->request, &is_sent, MPI_STATUS_IGNORE);
    }
    exchange.batches[rank] = (struct batch){slot->buffer, 0};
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
    filling = allocate((size_t)ranks, sizeof(struct slot *));
    exchange.batches = allocate((size_t)ranks, sizeof *exchange.batches);
    for (int rank = 0; rank < ranks; rank++) {
        filling[rank] = new_ring();
        exchange.batches[rank].data = filling[rank]->buffer;
    }
    receiving = new_ring();
    for (int i = 0; i < DEPTH; i++)
        post_receive();
    MPI_Barrier(MPI_COMM_WORLD);
}

void exchange_flush(int rank)
{
    struct batch *batch = &exchange.batches[rank];
    if (rank == my_rank) {
        deliver(batch->data, batch->size);
        batch->size = 0;
        return;
    }
    MPI_Isend(batch->data, (int)batch->size, MPI_BYTE, rank, 0, MPI_COMM_WORLD,
              &filling[rank]->request);
    take_next_slot(rank);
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
    for (int rank = 0; rank < ranks; rank++)
        for (int i = 0; i < DEPTH; i++)
            take_next_slot(rank);
    for (int i = 0; i < DEPTH; i++, receiving = receiving->next) {
        MPI_Cancel(&receiving->request);
        MPI_Wait(&receiving->request, MPI_STATUS_IGNORE);
    }
    MPI_Barrier(MPI_COMM_WORLD);
}

/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */
