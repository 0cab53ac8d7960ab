/* An all-to-all sends each chunk straight to its member.
 *
 * A member's all-to-all is *dense* if it exchanges a small chunk with every other member in both
 * directions, and its segments say so. A member that has a dense segment of the right size from
 * every other member knows that all have posted this collective, so it skips recursive doubling.
 * Any other message starts recursive doubling, whose own messages then start it on the rest. */
#include "core/collectives/alltoall.h"

#include "core/collectives/flows.h"

/* The scratch has one of these for each member. */
struct sizes {
    uint64_t out, in; /* This member's chunks for that member, and from it. */
    uint64_t theirs;  /* What that member would send, once the sizes have been compared. */
};

static struct sizes *sizes_of(const struct ppi_collective *operation)
{
    return (struct sizes *)(void *)operation->scratch;
}

static uint64_t checksum_of(int sender, int receiver, uint64_t size)
{
    return ppi_mix(ppi_mix(0, (uint64_t)sender << 32 | (uint64_t)receiver), size);
}

static bool is_small_chunk(pp_chunk chunk)
{
    return chunk.size > 0 && chunk.size <= PPI_SMALL_SHARE;
}

/* An empty chunk takes no message, so the sizes are compared by a checksum. */
bool ppi_alltoall_plan(struct ppi_collective *operation, const pp_chunk *out, const pp_chunk *in)
{
    const int size = operation->group->size, index = operation->group->index;
    const size_t count = (size_t)size;
    uint8_t *checksum = (uint8_t *)&operation->checksum;
    operation->doubling = (struct ppi_doubling){
        PPI_REDUCED, checksum, checksum, sizeof(uint64_t), PP_UINT64, PP_SUM, .is_internal = true};
    operation->has_flows = true;
    if (!ppi_flows_open(operation, count, count) ||
        !ppi_collective_take_scratch(operation, count * sizeof(struct sizes)))
        return false;
    uint64_t total = 0;
    bool are_small = true;
    /* Each member begins with its next neighbour, so that not all send to one member at once. */
    for (int steps = 1; steps < size; steps++) {
        const int other = (index + steps) % size;
        sizes_of(operation)[other] = (struct sizes){out[other].size, .in = in[other].size};
        total += out[other].size;
        are_small &= is_small_chunk(out[other]) && is_small_chunk(in[other]);
        operation->checksum +=
            checksum_of(index, other, out[other].size) - checksum_of(other, index, in[other].size);
        ppi_flow_add_send(operation, other, (uint32_t)index, out[other].data, out[other].size,
                          NULL);
        ppi_flow_add_receive(operation, other, (uint32_t)other, NULL, (void *)in[other].data,
                             in[other].size);
    }
    ppi_flow_add_copy(operation, out[index].data, (void *)in[index].data, in[index].size);
    operation->is_dense = operation->skips_doubling = are_small && total <= PPI_MOST_EARLY_BYTES;
    PPI_EACH (const struct ppi_collective_message, message, &operation->unread)
        if (operation->skips_doubling)
            ppi_alltoall_check(operation, message);
    return true;
}

bool ppi_alltoall_plan_comparison(struct ppi_collective *operation)
{
    const int size = operation->group->size, index = operation->group->index;
    struct sizes *sizes = sizes_of(operation);
    /* No member that keeps to the protocol has made an offer. */
    if (!ppi_list_is_empty(&operation->flows.landings))
        return false;
    operation->compares_sizes = true;
    ppi_flows_close(operation);
    if (!ppi_flows_open(operation, 2 * (size_t)size, (size_t)size))
        return false;
    for (int other = 0; other < size; other++) {
        if (other == index)
            continue;
        ppi_flow_add_send(operation, other, (uint32_t)(size + index), (uint8_t *)&sizes[other].out,
                          sizeof sizes->out, NULL);
        ppi_flow_add_receive(operation, other, (uint32_t)(size + other), NULL,
                             (uint8_t *)&sizes[other].theirs, sizeof sizes->theirs);
    }
    return true;
}

static void compare_size(struct ppi_collective *operation, uint32_t sender, uint64_t sent)
{
    const uint32_t index = (uint32_t)operation->group->index;
    const uint64_t expected = sizes_of(operation)[sender].in;
    if (sender != index && sent != expected)
        operation->mismatch = (struct ppi_mismatch){
            {sender, index}, {{sent, .kind = PPI_ALLTOALL}, {expected, .kind = PPI_ALLTOALL}}};
}

void ppi_alltoall_compare_sizes(struct ppi_collective *operation)
{
    for (uint32_t other = 0; other < (uint32_t)operation->group->size; other++)
        compare_size(operation, other, sizes_of(operation)[other].theirs);
}

void ppi_alltoall_check(struct ppi_collective *operation,
                        const struct ppi_collective_message *message)
{
    const struct ppi_segment *segment = &message->segment;
    if (!segment->is_dense)
        operation->skips_doubling = false;
    else if (segment->flow < (uint32_t)operation->group->size)
        compare_size(operation, segment->flow, segment->flow_size);
}
