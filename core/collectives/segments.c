/* Cuts the data into blocks, one for each step of the ring, and each block into segments.
 *
 * A broadcast is a chain: one block, which each rank forwards once. An allgather is the ring
 * allgather: there is a block for each rank, and in each step a rank forwards the block that it
 * received in the previous step. An allreduce is a ring reduce-scatter and then a ring allgather,
 * so each block is always reduced in the same order. */
#include "core/collectives/segments.h"

#include "core/collectives/reduce.h"

enum {
    /* With fewer bytes than this for each rank, the latency of the ring's steps outweighs the
     * bandwidth that the ring saves. The choice also fixes the order of sums, so a new value would
     * change the last bits of results. */
    SMALL_SHARE = 8 * PPI_KIB,
    COPIED_SEGMENT = PPI_MIB,
    REDUCED_SEGMENT = 256 * PPI_KIB, /* Small enough to be still in the cache when it is reduced. */
};

bool ppi_is_segmented(const struct ppi_collective_args *args, int ranks)
{
    const uint64_t shares = args->kind == PPI_ALLGATHER ? 1 : (uint64_t)ranks;
    return ranks > 1 && args->size > shares * SMALL_SHARE;
}

/* The blocks of an allreduce differ in size by at most one value, and the larger blocks come
 * first. */
static uint64_t start_of_block(const struct ppi_segments *plan, uint64_t block)
{
    if (plan->args.kind != PPI_ALLREDUCE)
        return block * plan->args.size;
    const uint64_t values = plan->args.size / PPI_VALUE_SIZE, ranks = plan->ranks;
    return (block * (values / ranks) + ppi_min(block, values % ranks)) * PPI_VALUE_SIZE;
}

struct ppi_segment ppi_segment_of(const struct ppi_segments *plan, int sender, uint64_t number)
{
    const uint64_t step = number / plan->per_step, index = number % plan->per_step,
                   ranks = plan->ranks;
    const uint64_t block =
        plan->args.kind == PPI_BROADCAST ? 0 : ((uint64_t)sender + 2 * ranks - step) % ranks;
    const uint64_t start = start_of_block(plan, block) + index * plan->segment_size;
    const uint64_t end =
        index + 1 < plan->per_step ? start + plan->segment_size : start_of_block(plan, block + 1);
    return (struct ppi_segment){start, end - start,
                                plan->args.kind == PPI_ALLREDUCE && step < ranks - 1};
}

static uint64_t segment_size(const struct ppi_collective_args *args, uint64_t ranks)
{
    if (args->kind != PPI_BROADCAST)
        return args->kind == PPI_ALLREDUCE ? REDUCED_SEGMENT : COPIED_SEGMENT;
    /* Small enough that filling the pipeline takes no longer than sending the remaining
     * segments. */
    return ppi_min(COPIED_SEGMENT, ppi_round_up(args->size / (ranks - 1), PPI_FRAME_SIZE));
}

struct ppi_segments ppi_segments_plan(const struct ppi_collective_args *args, int rank, int ranks)
{
    struct ppi_segments plan = {.args = *args, .ranks = (uint64_t)ranks};
    plan.segment_size = segment_size(args, plan.ranks);
    /* Rounds to nearest, so that a block's last segment is neither tiny nor much larger than the
     * others. */
    plan.per_step =
        ppi_max(1, (start_of_block(&plan, 1) + plan.segment_size / 2) / plan.segment_size);

    if (args->kind == PPI_BROADCAST) {
        const int root = (int)args->root;
        plan.to_send = (rank + 1) % ranks == root ? 0 : plan.per_step;
        plan.to_receive = rank == root ? 0 : plan.per_step;
        plan.initial = plan.per_step - plan.to_receive;
    } else {
        const uint64_t phases = args->kind == PPI_ALLREDUCE ? 2 : 1;
        plan.to_send = plan.to_receive = phases * (plan.ranks - 1) * plan.per_step;
        plan.initial = plan.per_step;
    }
    return plan;
}
