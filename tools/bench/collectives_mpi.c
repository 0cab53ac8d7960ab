/* MPI in the benchmark of collectives. It uses the blocking calls, which are the best tuned. MPICH
 * has no setting that makes those yield, so there it posts each one, and yields between tests. */
#include <sched.h>

#include <mpi.h>

#include "collectives.h"

static bool yields_by_hand;
static int own_rank, rank_count;
static MPI_Request requests[POSTED_TOGETHER];

void library_start(bool yields, int *rank, int *ranks)
{
#ifdef OPEN_MPI
    (void)yields;
#else
    yields_by_hand = yields;
#endif
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, rank);
    MPI_Comm_size(MPI_COMM_WORLD, ranks);
    own_rank = *rank;
    rank_count = *ranks;
}

static void await(int count)
{
    MPI_Status statuses[POSTED_TOGETHER];
    int are_done = 0;
    while (yields_by_hand && (MPI_Testall(count, requests, &are_done, statuses), !are_done))
        sched_yield();
    if (!yields_by_hand)
        MPI_Waitall(count, requests, statuses);
}

static void fan_in(const struct call *call)
{
    for (int batch = 0; batch < (own_rank == 0 ? rank_count - 1 : 1); batch++) {
        for (int i = 0; i < POSTED_TOGETHER; i++)
            if (own_rank == 0)
                MPI_Irecv(call->result, (int)call->count, MPI_FLOAT, MPI_ANY_SOURCE, 0,
                          MPI_COMM_WORLD, &requests[i]);
            else
                MPI_Isend(call->mine, (int)call->count, MPI_FLOAT, 0, 0, MPI_COMM_WORLD,
                          &requests[i]);
        await(POSTED_TOGETHER);
    }
}

#define CALL(blocking, posting, ...) \
    (yields_by_hand ? (posting(__VA_ARGS__, requests), await(1)) : (void)blocking(__VA_ARGS__))

void library_call(const struct call *call)
{
    const int count = (int)call->count, root = call->root;
    float *mine = call->mine, *result = call->result;
    MPI_Comm all = MPI_COMM_WORLD;
    if (call->kind == FAN_IN)
        fan_in(call);
    switch (call->kind) {
    case BARRIER:
    case FAN_IN:
        CALL(MPI_Barrier, MPI_Ibarrier, all);
        break;
    case BROADCAST:
        CALL(MPI_Bcast, MPI_Ibcast, root == own_rank ? mine : result, count, MPI_FLOAT, root, all);
        break;
    case REDUCE:
        CALL(MPI_Reduce, MPI_Ireduce, mine, result, count, MPI_FLOAT, MPI_SUM, root, all);
        break;
    case ALLREDUCE:
        CALL(MPI_Allreduce, MPI_Iallreduce, mine, result, count, MPI_FLOAT, MPI_SUM, all);
        break;
    case REDUCE_SCATTER:
        CALL(MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, mine, result, count, MPI_FLOAT,
             MPI_SUM, all);
        break;
    case ALLGATHER:
        CALL(MPI_Allgather, MPI_Iallgather, mine, count, MPI_FLOAT, result, count, MPI_FLOAT, all);
        break;
    case ALLTOALL:
        CALL(MPI_Alltoall, MPI_Ialltoall, mine, count, MPI_FLOAT, result, count, MPI_FLOAT, all);
        break;
    default:
        for (size_t i = 0; i < POSTED_TOGETHER; i++)
            MPI_Iallreduce(mine + i * call->count, result + i * call->count, count, MPI_FLOAT,
                           MPI_SUM, all, &requests[i]);
        await(POSTED_TOGETHER);
    }
}

double library_maximum(double value)
{
    double maximum;
    CALL(MPI_Allreduce, MPI_Iallreduce, &value, &maximum, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return maximum;
}

void library_end(void)
{
    MPI_Finalize();
}
