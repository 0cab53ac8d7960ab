/* The tests of a group's collectives: each iteration posts one on every rank, and waits for it. */
#include <stdlib.h>
#include <string.h>

#include "buffers.h"

static void open_group(struct run *run)
{
    const int ranks = pp_size(run->port);
    run_check(run, pp_group_open(run->port, NULL, ranks, 0, &run->group));
    run->shares = calloc(2 * (size_t)ranks, sizeof *run->shares);
    if (!run->shares)
        run_fail(run, "out of memory");
}

/* The callback may run on a progress thread, which has the error message. */
static void on_done(pp_port *port, pp_status status, void *user)
{
    (void)port;
    struct run *run = user;
    run_check(run, status);
    run->posted_status = (int)status;
}

static pp_done next_done(struct run *run)
{
    run->posted_status = PP_AGAIN;
    return (pp_done){on_done, run};
}

/* Waits even if the run has stopped, because the collective has the buffers until its `done`. */
static pp_status finish(struct run *run, pp_status posted)
{
    while (posted == PP_OK && run->posted_status == PP_AGAIN)
        if (run->options->sleeps)
            pp_wait(run->port, -1);
        else
            pp_progress(run->port);
    return posted == PP_OK ? (pp_status)run->posted_status : posted;
}

static bool is_to_be_verified(const struct run *run, pp_status status)
{
    return status == PP_OK && run->options->verifies;
}

/* ---- Copies. A rank's message has the number of the call, plus the rank. ---- */

static pp_status call_barrier(struct run *run)
{
    return finish(run, pp_post_barrier(run->group, next_done(run)));
}

static char *own_message(struct run *run)
{
    return run->outgoing + source_offset(run, run->sent++ + (uint64_t)pp_rank(run->port));
}

static pp_status call_broadcast(struct run *run)
{
    char *mine = own_message(run), *data = run->meter ? mine : run->incoming;
    const pp_status status =
        finish(run, pp_post_broadcast(run->group, 0, data, run->size, next_done(run)));
    if (is_to_be_verified(run, status))
        verify_bytes(run, run->sent - 1, 0, data, run->size);
    return status;
}

/* `offset` is that of this rank's part in each rank's message. */
static pp_status verify_gathered(struct run *run, pp_status status, size_t offset)
{
    for (size_t rank = 0; is_to_be_verified(run, status) && rank < (size_t)pp_size(run->port);
         rank++)
        verify_bytes(run, run->sent - 1 + rank, offset, run->incoming + rank * run->size,
                     run->size);
    return status;
}

static pp_status call_allgather(struct run *run)
{
    const pp_status posted =
        pp_post_allgather(run->group, own_message(run), run->incoming, run->size, next_done(run));
    return verify_gathered(run, finish(run, posted), 0);
}

static pp_status call_alltoall(struct run *run)
{
    const size_t ranks = (size_t)pp_size(run->port);
    const char *mine = own_message(run);
    pp_chunk *out = run->shares, *in = out + ranks;
    for (size_t rank = 0; rank < ranks; rank++) {
        out[rank] = (pp_chunk){mine + rank * run->size, run->size};
        in[rank] = (pp_chunk){run->incoming + rank * run->size, run->size};
    }
    return verify_gathered(run, finish(run, pp_post_alltoall(run->group, out, in, next_done(run))),
                           (size_t)pp_rank(run->port) * run->size);
}

/* ---- Sums ---- */

/* Small whole numbers add up exactly in any order. */
static float weight_of(int rank)
{
    return (float)(1 + rank % 4);
}

/* Makes the terms after the first slot of `incoming`. The buffer may have any alignment. */
static const char *make_terms(struct run *run, const uint8_t *noise, size_t count)
{
    char *terms = run->incoming + run->size;
    const float weight = weight_of(pp_rank(run->port));
    for (size_t i = 0; i < count; i++)
        memcpy(terms + i * sizeof(float), &(float){(float)noise[i] * weight}, sizeof(float));
    return terms;
}

static void verify_sums(struct run *run, const uint8_t *noise, size_t count)
{
    float weight = 0, sum;
    for (int rank = 0; rank < pp_size(run->port); rank++)
        weight += weight_of(rank);
    for (size_t i = 0; i < count; i++) {
        memcpy(&sum, run->incoming + i * sizeof sum, sizeof sum);
        if (sum != (float)noise[i] * weight)
            run_fail(run, "--verify: sum %zu is %.9g, not %.9g", i, (double)sum,
                     (double)((float)noise[i] * weight));
    }
}

static pp_status call_reduction(struct run *run)
{
    const struct test *test = run->options->test;
    const size_t count = run->size / sizeof(float);
    const size_t shares = test->scatters ? (size_t)pp_size(run->port) : 1;
    const uint8_t *noise = (uint8_t *)run->outgoing + source_offset(run, run->sent++);
    const void *mine =
        run->options->verifies ? make_terms(run, noise, shares * count) : run->outgoing;
    const pp_done done = next_done(run);
    const pp_status status = finish(
        run, test == &group_reduce
                 ? pp_post_reduce(run->group, 0, mine, run->incoming, count, PP_FLOAT, PP_SUM, done)
                 : (test->scatters ? pp_post_reduce_scatter : pp_post_allreduce)(
                       run->group, mine, run->incoming, count, PP_FLOAT, PP_SUM, done));
    if (is_to_be_verified(run, status) && (test != &group_reduce || run->meter))
        verify_sums(run, noise + (test->scatters ? (size_t)pp_rank(run->port) * count : 0), count);
    return status;
}

static const char *part_of_a_float(uint64_t size)
{
    return size % sizeof(float) == 0 ? NULL : "a multiple of 4";
}

#define POSTED(function, also_uses) \
    COLLECTIVE(function, USES_POLL | (also_uses)), .set_up = open_group
#define SUM POSTED(call_reduction, USES_PAYLOAD), .check_size = part_of_a_float

const struct test group_barrier = {"group_barrier", "One pp_post_barrier", POSTED(call_barrier, 0),
                                   .check_size = any_data};
const struct test group_broadcast = {"group_broadcast", "One pp_post_broadcast from rank 0",
                                     POSTED(call_broadcast, USES_PAYLOAD)};
const struct test group_reduce = {"group_reduce", "One pp_post_reduce: a sum of floats on rank 0",
                                  SUM};
const struct test group_allreduce = {"group_allreduce", "One pp_post_allreduce: a sum of floats",
                                     SUM};
const struct test group_reduce_scatter = {
    "group_reduce_scatter", "One pp_post_reduce_scatter: a sum of -s bytes for each rank", SUM,
    .scatters = true};
const struct test group_allgather = {"group_allgather",
                                     "One pp_post_allgather of -s bytes from each rank",
                                     POSTED(call_allgather, USES_PAYLOAD), .gathers = true};
const struct test group_alltoall = {
    "group_alltoall", "One pp_post_alltoall of -s bytes to each rank",
    POSTED(call_alltoall, USES_PAYLOAD), .gathers = true, .scatters = true};
