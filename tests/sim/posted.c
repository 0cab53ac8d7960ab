/* The buffers are freed in `done`, so a sanitizer sees any transfer that outlives its collective.
 */
#include "tests/sim/posted.h"

#include <stdlib.h>

#include "tests/sim/heap.h"
#include "tests/sim/network.h"
#include "tests/sim/world.h"

enum kind { BARRIER, BROADCAST, REDUCE, ALLREDUCE, REDUCE_SCATTER, ALLGATHER, ALLTOALL, KINDS };

/* Both buffers have `each` values for each member. */
struct posted {
    enum kind kind;
    size_t each, size, index, root;
    bool has_gap; /* In an all-to-all, the root sends member 0 nothing. */
    uint32_t *mine, *result;
    int *under_way;
    pp_status *failure;
};

static uint32_t value_at(size_t member, size_t i)
{
    return (uint32_t)((i << 8) + member);
}

static bool is_gap(const struct posted *posted, size_t from, size_t to)
{
    return posted->has_gap && posted->kind == ALLTOALL && from == posted->root && to == 0;
}

static uint32_t expected_at(const struct posted *posted, size_t i)
{
    const size_t own_part = posted->index * posted->each, size = posted->size;
    switch (posted->kind) {
    case BROADCAST:
        return value_at(posted->root, i);
    case ALLGATHER:
        return value_at(i / posted->each, i % posted->each);
    case ALLTOALL:
        return value_at(i / posted->each, own_part + i % posted->each);
    default:
        return (uint32_t)(size * value_at(0, posted->kind == REDUCE_SCATTER ? own_part + i : i) +
                          size * (size - 1) / 2);
    }
}

static void end(pp_port *lane, pp_status status, void *user)
{
    (void)lane;
    struct posted *posted = user;
    const bool has_result = status == PP_OK && posted->kind != BARRIER &&
                            (posted->kind != REDUCE || posted->index == posted->root);
    const size_t count = posted->each * (posted->kind == REDUCE_SCATTER ? 1 : posted->size);
    for (size_t i = 0; has_result && i < count; i++)
        world_check(is_gap(posted, i / posted->each, posted->index) ||
                    posted->result[i] == expected_at(posted, i));
    if (status != PP_OK)
        *posted->failure = status;
    --*posted->under_way;
    if (posted->result != posted->mine)
        free(posted->result);
    free(posted->mine);
    free(posted);
}

static pp_status post(pp_group *group, struct posted *posted)
{
    const pp_done done = {end, posted};
    const size_t each = posted->each, count = each * posted->size, bytes = each * sizeof(uint32_t);
    uint32_t *mine = posted->mine, *result = posted->result;
    pp_chunk out[SIM_MAX_RANKS], in[SIM_MAX_RANKS];
    switch (posted->kind) {
    case BARRIER:
        return pp_post_barrier(group, done);
    case BROADCAST:
        return pp_post_broadcast(group, (int)posted->root, mine, bytes * posted->size, done);
    case REDUCE:
        return pp_post_reduce(group, (int)posted->root, mine, result, count, PP_UINT32, PP_SUM,
                              done);
    case ALLREDUCE:
        return pp_post_allreduce(group, mine, result, count, PP_UINT32, PP_SUM, done);
    case REDUCE_SCATTER:
        return pp_post_reduce_scatter(group, mine, result, each, PP_UINT32, PP_SUM, done);
    case ALLGATHER:
        return pp_post_allgather(group, mine, result, bytes, done);
    default:
        for (size_t i = 0; i < posted->size; i++) {
            out[i] = (pp_chunk){mine + i * each, is_gap(posted, posted->index, i) ? 0 : bytes};
            in[i] = (pp_chunk){result + i * each, is_gap(posted, i, posted->index) ? 0 : bytes};
        }
        return pp_post_alltoall(group, out, in, done);
    }
}

void post_collective(pp_group *group, uint64_t choice, int *under_way, pp_status *failure)
{
    struct posted *posted = sim_allocate(sizeof *posted);
    const size_t size = (size_t)pp_group_size(group);
    /* More than 2,048 values for each member move in flows. */
    const size_t each = (choice >> 8) % ((choice >> 32) % 3 ? 40 : 6000);
    *posted = (struct posted){(enum kind)(choice % KINDS),
                              each,
                              size,
                              (size_t)pp_group_index(group),
                              (choice >> 40) % size,
                              (choice >> 50) % 2,
                              .under_way = under_way,
                              failure};
    const size_t bytes = each * size * sizeof(uint32_t) + 1;
    posted->mine = sim_allocate(bytes);
    const bool is_in_place =
        posted->kind == BROADCAST || (posted->kind != ALLTOALL && world_chance(500));
    posted->result = is_in_place ? posted->mine : sim_allocate(bytes);
    for (size_t i = 0; i < each * size; i++)
        posted->mine[i] = value_at(posted->index, i);
    ++*under_way;
    const pp_status status = post(group, posted);
    if (status != PP_OK)
        end(NULL, status, posted);
}
