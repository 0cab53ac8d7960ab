/* One collective of each kind, small or large, while the workload's links are delayed and cut. */
#include "tests/sim/collectives.h"

#include <stdlib.h>

#include "tests/sim/faults.h"
#include "tests/sim/heap.h"
#include "tests/sim/world.h"

static uint64_t value_at(int rank, size_t index)
{
    return (index << 8) + (uint64_t)rank;
}

void run_collective(pp_port *lane, uint64_t choice)
{
    enum { BARRIER, BROADCAST, ALLGATHER, ALLREDUCE, KINDS };
    const int rank = pp_rank(lane), ranks = pp_size(lane);
    /* The number of values for each rank. More than 1,024 go round the ring. */
    const size_t each = choice / KINDS % 1500, count = each * (size_t)ranks;
    const int kind = (int)(choice % KINDS), root = (int)(each % (size_t)ranks);
    if (kind == BARRIER) {
        succeeded(rank, ANY_RANK, pp_barrier(lane));
        return;
    }

    uint64_t *values = sim_allocate(count * sizeof *values + 1);
    for (size_t i = 0; i < count; i++)
        values[i] = value_at(rank, i);
    pp_status status;
    if (kind == BROADCAST)
        status = pp_broadcast(lane, root, values, count * sizeof *values);
    else if (kind == ALLGATHER)
        status = pp_allgather(lane, values + (size_t)rank * each, values, each * sizeof *values);
    else
        status = pp_allreduce(lane, values, count, PP_UINT64, PP_SUM);

    succeeded(rank, ANY_RANK, status);
    for (size_t i = 0; i < count && status == PP_OK; i++) {
        const uint64_t sum = (uint64_t)ranks * (value_at(0, i) + value_at(ranks - 1, i)) / 2;
        world_check(
            values[i] ==
            (kind == ALLREDUCE ? sum : value_at(kind == BROADCAST ? root : (int)(i / each), i)));
    }
    free(values);
}
