/* ppperf's parcel tests and collectives on MPI, between two ranks. */
#include <string.h>

#include <mpi.h>

#include "workload.h"

enum { PAYLOAD, ACKNOWLEDGEMENT };
enum { MOST_REQUESTS = 64 };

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

static void transfer_many(int count)
{
    static MPI_Request requests[MOST_REQUESTS];
    const int size = (int)work.size;
    for (int i = 0; i < count; i++)
        if (work.leads)
            MPI_Isend(work.outgoing, size, MPI_BYTE, 1, PAYLOAD, MPI_COMM_WORLD, &requests[i]);
        else
            MPI_Irecv(work.incoming, size, MPI_BYTE, 0, PAYLOAD, MPI_COMM_WORLD, &requests[i]);
    /* NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): it takes no notice of `count`. */
    MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
}

static void stream(long count)
{
    for (long window; count > 0; count -= window) {
        window = next_window(count);
        for (long left = window; left > 0; left -= MOST_REQUESTS)
            transfer_many(left < MOST_REQUESTS ? (int)left : MOST_REQUESTS);
        transfer(!work.leads, 0, ACKNOWLEDGEMENT);
    }
}

static void barrier(long count)
{
    while (count-- > 0)
        MPI_Barrier(MPI_COMM_WORLD);
}

static void broadcast(long count)
{
    while (count-- > 0)
        MPI_Bcast(work.incoming, (int)work.size, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static void allreduce(long count)
{
    /* Zeros, as in ppperf: they stay the same however often they are summed. */
    memset(work.incoming, 0, work.size);
    while (count-- > 0)
        MPI_Allreduce(MPI_IN_PLACE, work.incoming, (int)(work.size / sizeof(double)), MPI_DOUBLE,
                      MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    static const struct workload workloads[] = {
        {"latency", ping_pong, 2},   {"stream", stream, 1},       {"barrier", barrier, 1},
        {"broadcast", broadcast, 1}, {"allreduce", allreduce, 1}, {0}};
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    choose_work(argc, argv, workloads);
    work.leads = rank == 0;
    measure();
    MPI_Finalize();
    return 0;
}
