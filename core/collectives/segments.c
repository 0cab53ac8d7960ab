/* Cuts the data into blocks, one for each step round the ring, and those into segments.
 *
 * A broadcast is one block, and takes one step. An allgather has a block for each rank, and in each
 * step a rank sends the one that it got in the step before. An allreduce goes round twice like
 * that: first every block is combined on its way, always in the same order, then the results are
 * copied. */
#include "core/collectives/segments.h"

#include "core/collectives/reduce.h"

enum {
    /* With less than this for each rank, the ring's many steps cost more than its bytes save. It
     * decides the order of sums too, so a change would change their last bits. */
    SMALL_SHARE = 8 * PPI_KIB,
    COPIED_SEGMENT = PPI_MIB,
    REDUCED_SEGMENT = 256 * PPI_KIB, /* It should still be in the cache when it is combined. */
};

bool ppi_is_segmented(const struct ppi_collective_args *args, int ranks)
{
    const uint64_t shares = args->kind == PPI_ALLGATHER ? 1 : (uint64_t)ranks;
    return ranks > 1 && args->size > shares * SMALL_SHARE;
}

/* The blocks of an allreduce differ by one value at most, and the larger come first. */
static uint64_t start_of_block(const struct ppi_segments *plan, uint64_t block)
{
    if (plan->args.kind != PPI_ALLREDUCE)
        return block * plan->args.size;
    const uint64_t values = plan->args.size / PPI_VALUE_SIZE, ranks = plan->ranks;
    return (block * (values / ranks) + ppi_min(block, values % ranks)) * PPI_VALUE_SIZE;
}

struct ppi_segment ppi_segment_of(const struct ppi_segments *plan, int sender, uint64_t number)
{
    const uint64_t step = number / plan->a_step, index = number % plan->a_step, ranks = plan->ranks;
    const uint64_t block =
        plan->args.kind == PPI_BROADCAST ? 0 : ((uint64_t)sender + 2 * ranks - step) % ranks;
    const uint64_t start = start_of_block(plan, block) + index * plan->usual_size;
    const uint64_t end =
        index + 1 < plan->a_step ? start + plan->usual_size : start_of_block(plan, block + 1);
    return (struct ppi_segment){start, end - start,
                                plan->args.kind == PPI_ALLREDUCE && step < ranks - 1};
}

static uint64_t usual_size(const struct ppi_collective_args *args, uint64_t ranks)
{
    if (args->kind != PPI_BROADCAST)
        return args->kind == PPI_ALLREDUCE ? REDUCED_SEGMENT : COPIED_SEGMENT;
    /* Small enough that the first takes no longer to reach the last rank than the rest to follow.
     */
    return ppi_min(COPIED_SEGMENT, ppi_round_up(args->size / (ranks - 1), PPI_FRAME_SIZE));
}

struct ppi_segments ppi_segments_plan(const struct ppi_collective_args *args, int rank, int ranks)
{
    struct ppi_segments plan = {.args = *args, .ranks = (uint64_t)ranks};
    plan.usual_size = usual_size(args, plan.ranks);
    /* Rounded, so that the last of a block is neither a scrap nor much larger than the others. */
    plan.a_step = ppi_max(1, (start_of_block(&plan, 1) + plan.usual_size / 2) / plan.usual_size);

    if (args->kind == PPI_BROADCAST) {
        const int root = (int)args->root;
        plan.to_send = (rank + 1) % ranks == root ? 0 : plan.a_step;
        plan.to_receive = rank == root ? 0 : plan.a_step;
        plan.head_start = plan.a_step - plan.to_receive;
    } else {
        const uint64_t laps = args->kind == PPI_ALLREDUCE ? 2 : 1;
        plan.to_send = plan.to_receive = laps * (plan.ranks - 1) * plan.a_step;
        plan.head_start = plan.a_step;
    }
    return plan;
}
