/* Small data travels in recursive doubling. Large data is cut into blocks, and each block passes
 * through the members in the order of the layout, so that it enters each host once.
 *
 * - A broadcast or a reduce is one block, on a chain that begins or ends at the root.
 * - An allgather has a block for each member, which goes round the ring.
 * - A reduce-scatter has a block for each member, which is reduced round the ring up to that
 * member.
 * - An allreduce has a block for each unit, which is reduced round the ring and then passed on. */
#include "core/collectives/plan.h"

#include "core/collectives/alltoall.h"
#include "core/collectives/flows.h"
#include "core/collectives/layout.h"
#include "core/collectives/reduce.h"

static bool overlaps(const uint8_t *a, size_t a_size, const uint8_t *b, size_t b_size)
{
    return (uintptr_t)a < (uintptr_t)b + b_size && (uintptr_t)b < (uintptr_t)a + a_size;
}

/* ---- Chains ---- */

/* The position that is `steps` along the chain from the root. The chain passes through the root's
 * own unit first, and then through the other units in turn. */
static int position_along(const struct ppi_layout *layout, int root, int steps)
{
    const int unit = ppi_layout_unit(layout, root), start = ppi_layout_start(layout, unit);
    const int length = ppi_layout_start(layout, unit + 1) - start;
    return ppi_layout_wrap(layout,
                           start + (steps < length ? (root - start + steps) % length : steps));
}

/* This member's neighbours in the chain, or -1 at its ends. */
struct neighbours {
    int nearer, farther;
};

static struct neighbours find_neighbours(const struct ppi_layout *layout, int root_member)
{
    const int root = ppi_layout_position(layout, root_member);
    const int unit = ppi_layout_unit(layout, root), start = ppi_layout_start(layout, unit);
    const int length = ppi_layout_start(layout, unit + 1) - start;
    int steps = ppi_layout_wrap(layout, layout->position - start);
    if (steps < length)
        steps = (layout->position - root + length) % length;
    return (struct neighbours){
        steps > 0 ? ppi_layout_member(layout, position_along(layout, root, steps - 1)) : -1,
        steps + 1 < layout->size
            ? ppi_layout_member(layout, position_along(layout, root, steps + 1))
            : -1};
}

/* One block's passage through this member. `from` and `to` are members, or -1 for none. The block
 * is stored at `place`. If it is reduced or starts here, `own` is this member's part. */
static const struct ppi_flow *pass(struct ppi_collective *operation, uint32_t id, int from, int to,
                                   const uint8_t *own, uint8_t *place, uint64_t size)
{
    const struct ppi_flow *received =
        from < 0 ? NULL : ppi_flow_add_receive(operation, from, id, own, place, size);
    if (to >= 0)
        ppi_flow_add_send(operation, to, id, received ? place : own, size, received);
    return received;
}

static bool plan_chain(struct ppi_collective *operation, const struct ppi_layout *layout)
{
    const struct ppi_collective_args *args = &operation->envelope.args;
    const struct neighbours next = find_neighbours(layout, (int)args->root);
    const bool is_between = next.nearer >= 0 && next.farther >= 0;
    if (!ppi_flows_open(operation, 1, 1) || (args->kind == PPI_REDUCE && is_between &&
                                             !ppi_collective_take_scratch(operation, args->size)))
        return false;
    if (args->kind == PPI_BROADCAST)
        pass(operation, 0, next.nearer, next.farther, next.nearer < 0 ? operation->mine : NULL,
             operation->result, args->size);
    else
        pass(operation, 0, next.farther, next.nearer, operation->mine,
             is_between ? operation->scratch : operation->result, args->size);
    return true;
}

/* ---- Rings ---- */

/* The neighbour before or after this member, or -1 if this member is at the position `end`. */
static int neighbour_unless_at(const struct ppi_layout *layout, int end, int direction)
{
    return layout->position == ppi_layout_wrap(layout, end)
               ? -1
               : ppi_layout_member(layout, layout->position + direction);
}

static bool plan_allgather(struct ppi_collective *operation, const struct ppi_layout *layout)
{
    const uint64_t size = operation->envelope.args.size;
    if (!ppi_flows_open(operation, (size_t)layout->size, (size_t)layout->size))
        return false;
    for (int origin = 0; origin < layout->size; origin++) {
        const int member = ppi_layout_member(layout, origin);
        uint8_t *place = operation->result + (size_t)member * size;
        const bool is_own = origin == layout->position;
        pass(operation, (uint32_t)origin, neighbour_unless_at(layout, origin, -1),
             neighbour_unless_at(layout, origin - 1, 1), is_own ? operation->mine : NULL, place,
             size);
        if (is_own)
            ppi_flow_add_copy(operation, operation->mine, place, size);
    }
    return true;
}

/* Where `result` is a part of `mine` that other members need, the result waits in the scratch. */
static bool keeps_result_aside(const struct ppi_collective *operation)
{
    const pp_group *group = operation->group;
    const uint64_t size = operation->envelope.args.size;
    return operation->result != operation->mine + (size_t)group->index * size &&
           overlaps(operation->result, size, operation->mine, (size_t)group->size * size);
}

static bool plan_reduce_scatter(struct ppi_collective *operation, const struct ppi_layout *layout)
{
    const uint64_t size = operation->envelope.args.size;
    const size_t count = (size_t)layout->size, aside = keeps_result_aside(operation);
    if (!ppi_flows_open(operation, count, count) ||
        (count + aside > 2 && !ppi_collective_take_scratch(operation, (count + aside - 2) * size)))
        return false;
    size_t used = aside;
    for (int owner = 0; owner < layout->size; owner++) {
        const int from = neighbour_unless_at(layout, owner + 1, -1);
        const int to = neighbour_unless_at(layout, owner, 1);
        uint8_t *place = to < 0     ? (aside ? operation->scratch : operation->result)
                         : from < 0 ? NULL
                                    : operation->scratch + used++ * size;
        pass(operation, (uint32_t)owner, from, to,
             operation->mine + (size_t)ppi_layout_member(layout, owner) * size, place, size);
    }
    return true;
}

/* The blocks of an allreduce differ in size by at most one value, and the larger blocks come
 * first. */
static uint64_t start_of_block(const struct ppi_collective_args *args, int block, int count)
{
    const uint64_t size = ppi_type_size(args->type), values = args->size / size;
    return ((uint64_t)block * (values / (uint64_t)count) +
            ppi_min((uint64_t)block, values % (uint64_t)count)) *
           size;
}

/* A unit's block is reduced from the unit's first member round to the member before that one, the
 * finisher. The finisher sends the result on round the ring, as far as its own unit. It serves that
 * unit itself, which saves the result one crossing of the network. */
static void plan_allreduce_block(struct ppi_collective *operation, const struct ppi_layout *layout,
                                 int unit)
{
    const struct ppi_collective_args *args = &operation->envelope.args;
    const int units = layout->unit_count, first = ppi_layout_start(layout, unit);
    const uint64_t offset = start_of_block(args, unit, units);
    const uint64_t size = start_of_block(args, unit + 1, units) - offset;
    uint8_t *place = operation->result + offset;
    const int finisher = ppi_layout_wrap(layout, first - 1);
    const struct ppi_flow *reduced =
        pass(operation, (uint32_t)unit, neighbour_unless_at(layout, first, -1),
             neighbour_unless_at(layout, finisher, 1), operation->mine + offset, place, size);

    const uint32_t id = (uint32_t)(units + unit);
    const int home = ppi_layout_start(layout, (unit + units - 1) % units), here = layout->position;
    if (here == finisher) {
        ppi_flow_add_send(operation, ppi_layout_member(layout, first), id, place, size, reduced);
        if (home != finisher)
            ppi_flow_add_send(operation, ppi_layout_member(layout, home), id, place, size, reduced);
        return;
    }
    const int next = ppi_layout_wrap(layout, here + 1);
    pass(operation, id, ppi_layout_member(layout, here == home ? finisher : here - 1),
         next == home || next == finisher ? -1 : ppi_layout_member(layout, next), NULL, place,
         size);
}

static bool plan_allreduce(struct ppi_collective *operation, const struct ppi_layout *layout)
{
    const size_t count = 2 * (size_t)layout->unit_count;
    if (!ppi_flows_open(operation, count, count))
        return false;
    for (int unit = 0; unit < layout->unit_count; unit++)
        plan_allreduce_block(operation, layout, unit);
    return true;
}

/* ---- The choice ---- */

static bool is_large(const struct ppi_collective_args *args, int members)
{
    /* Recursive doubling would send every member the whole of a reduce-scatter. */
    if (args->kind == PPI_REDUCE_SCATTER)
        return args->size > PPI_SMALL_SHARE / 2;
    return args->size > (args->kind == PPI_ALLGATHER ? 1 : (uint64_t)members) * PPI_SMALL_SHARE;
}

/* pp_allreduce promises bits that do not depend on the hosts. */
static bool follows_layout(const struct ppi_collective *operation)
{
    const struct ppi_collective_args *args = &operation->envelope.args;
    const bool rounds = args->kind == PPI_ALLREDUCE && ppi_type_is_floating(args->type) &&
                        (args->op == PP_SUM || args->op == PP_PRODUCT);
    return operation->group->size > 2 && !(operation->is_blocking && rounds);
}

static bool plan_small(struct ppi_collective *operation)
{
    const struct ppi_collective_args *args = &operation->envelope.args;
    const pp_group *group = operation->group;
    struct ppi_doubling *doubling = &operation->doubling;
    *doubling = (struct ppi_doubling){args->kind == PPI_BROADCAST   ? PPI_FROM_ROOT
                                      : args->kind == PPI_ALLGATHER ? PPI_GATHERED
                                                                    : PPI_REDUCED,
                                      operation->mine,
                                      operation->result,
                                      args->size,
                                      args->type,
                                      .op = args->op};
    if (args->kind == PPI_ALLGATHER) {
        memmove(operation->result + (size_t)group->index * args->size, operation->mine, args->size);
        doubling->source = operation->result;
    }
    if (args->kind == PPI_REDUCE_SCATTER)
        doubling->size *= (size_t)group->size;
    else if (args->kind != PPI_REDUCE || (int)args->root == group->index)
        return true;
    const bool has_scratch = ppi_collective_take_scratch(operation, doubling->size);
    doubling->data = operation->scratch;
    return has_scratch;
}

/* The first operation that needs the layout gathers the members' hosts. */
static bool ask_for_layout(struct ppi_collective *operation)
{
    pp_group *group = operation->group;
    group->is_layout_asked_for = operation->asks_for_layout = true;
    if (!ppi_collective_take_scratch(operation, (size_t)group->size * sizeof(uint64_t)))
        return false;
    ((uint64_t *)(void *)operation->scratch)[group->index] = group->lane->job->host;
    operation->doubling =
        (struct ppi_doubling){PPI_GATHERED, operation->scratch, operation->scratch,
                              sizeof(uint64_t), .is_internal = true};
    return true;
}

bool ppi_plan_begin(struct ppi_collective *operation, const struct ppi_collective_call *call)
{
    const struct ppi_collective_args *args = &operation->envelope.args;
    const pp_group *group = operation->group;
    if (args->kind == PPI_ALLTOALL)
        return ppi_alltoall_plan(operation, call->out, call->in);
    if (args->size == 0)
        return true;
    if (group->size > 1 && !is_large(args, group->size))
        return plan_small(operation);
    operation->has_flows = true;
    if (args->kind == PPI_ALLGATHER && overlaps(operation->mine, args->size, operation->result,
                                                (size_t)group->size * args->size)) {
        uint8_t *place = operation->result + (size_t)group->index * args->size;
        operation->mine =
            place == operation->mine ? place : memmove(place, operation->mine, args->size);
    }
    return !follows_layout(operation) || group->is_layout_asked_for || ask_for_layout(operation);
}

bool ppi_plan_flows(struct ppi_collective *operation)
{
    const pp_group *group = operation->group;
    const struct ppi_layout flat = ppi_flat_layout(group->size, group->index);
    const struct ppi_layout *layout = follows_layout(operation) ? group->layout : &flat;
    if (operation->flows.all || !layout)
        return true;
    const struct ppi_collective_args *args = &operation->envelope.args;
    if (group->size == 1) {
        const bool is_open = ppi_flows_open(operation, 0, 1);
        if (is_open)
            ppi_flow_add_copy(operation, operation->mine, operation->result, args->size);
        return is_open;
    }
    return args->kind == PPI_ALLGATHER        ? plan_allgather(operation, layout)
           : args->kind == PPI_REDUCE_SCATTER ? plan_reduce_scatter(operation, layout)
           : args->kind == PPI_ALLREDUCE      ? plan_allreduce(operation, layout)
                                              : plan_chain(operation, layout);
}

bool ppi_plan_note_agreement(struct ppi_collective *operation)
{
    pp_group *group = operation->group;
    if (operation->asks_for_layout)
        group->layout = ppi_layout_create((void *)operation->scratch, group->size, group->index);
    return operation->asks_for_layout
               ? group->layout != NULL
               : operation->checksum == 0 || ppi_alltoall_plan_comparison(operation);
}

void ppi_plan_end(struct ppi_collective *operation)
{
    const struct ppi_collective_args *args = &operation->envelope.args;
    const pp_group *group = operation->group;
    if (operation->compares_sizes)
        ppi_alltoall_compare_sizes(operation);
    if (args->kind != PPI_REDUCE_SCATTER || args->size == 0 || group->size == 1)
        return;
    if (!operation->has_flows)
        memcpy(operation->result, operation->scratch + (size_t)group->index * args->size,
               args->size);
    else if (keeps_result_aside(operation))
        memcpy(operation->result, operation->scratch, args->size);
}
