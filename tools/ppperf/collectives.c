/* The tests of collectives: each iteration is one call on every rank, and rank 0 times them. */
#include <string.h>

#include "buffers.h"

static pp_status call_barrier(struct run *run)
{
    return pp_barrier(run->port);
}

static pp_status call_broadcast(struct run *run)
{
    const uint64_t number = run->sent++;
    if (run->meter)
        return pp_broadcast(run->port, 0, run->outgoing + source_offset(run, number), run->size);
    const pp_status status = pp_broadcast(run->port, 0, run->incoming, run->size);
    if (status == PP_OK && run->options->verifies)
        verify_bytes(run, number, 0, run->incoming, run->size);
    return status;
}

/* A rank's share has the number of the call, plus the rank. */
static pp_status call_allgather(struct run *run)
{
    if (!run->options->verifies)
        return pp_allgather(run->port, run->outgoing, run->incoming, run->size);
    const uint64_t number = run->sent++;
    const char *mine = run->outgoing + source_offset(run, number + (uint64_t)pp_rank(run->port));
    const pp_status status = pp_allgather(run->port, mine, run->incoming, run->size);
    for (size_t rank = 0; status == PP_OK && rank < (size_t)pp_size(run->port); rank++)
        verify_bytes(run, number + rank, 0, run->incoming + rank * run->size, run->size);
    return status;
}

/* Whole numbers add up exactly in any order. The buffer may have any alignment. */
static pp_status call_allreduce(struct run *run)
{
    const size_t count = run->size / sizeof(double);
    if (!run->options->verifies)
        return pp_allreduce(run->port, run->incoming, count, PP_DOUBLE, PP_SUM);

    const uint8_t *noise = (uint8_t *)run->outgoing + source_offset(run, run->sent++);
    const double ranks = pp_size(run->port), weight = pp_rank(run->port) + 1;
    for (size_t i = 0; i < count; i++)
        memcpy(run->incoming + i * sizeof(double), &(double){noise[i] * weight}, sizeof(double));
    const pp_status status = pp_allreduce(run->port, run->incoming, count, PP_DOUBLE, PP_SUM);
    for (size_t i = 0; status == PP_OK && i < count; i++) {
        const double expected = noise[i] * ranks * (ranks + 1) / 2;
        double sum;
        memcpy(&sum, run->incoming + i * sizeof sum, sizeof sum);
        if (sum != expected)
            run_fail(run, "--verify: sum %zu is %.17g, not %.17g", i, sum, expected);
    }
    return status;
}

/* A rank whose check failed goes on, because the other ranks are already in the next call. The
 * ranks ask each other about failures at fixed intervals. */
enum { CALLS_BETWEEN_CHECKS = 256 };

static bool all_go_on(struct run *run)
{
    uint64_t has_stopped = !run_goes_on(run);
    return run_check(run, pp_allreduce(run->port, &has_stopped, 1, PP_UINT64, PP_MAX)) &&
           !has_stopped;
}

void repeat_collective(struct run *run, uint64_t iterations)
{
    const struct test *test = run->options->test;
    const size_t shares = test->gathers ? (size_t)pp_size(run->port) : 1;
    const bool receives =
        run->meter ? test != &broadcast && test != &group_broadcast : test != &group_reduce;
    const size_t read_size = run->options->reads && receives ? shares * run->size : 0;
    for (uint64_t done = 0; done < iterations; done++) {
        if (run->meter)
            meter_mark(run->meter, done);
        if (!run_check(run, test->call(run)))
            return;
        read_lines(run->incoming, read_size);
        if (run->options->verifies && (done + 1) % CALLS_BETWEEN_CHECKS == 0 && !all_go_on(run))
            break;
    }
}

static const char *part_of_a_double(uint64_t size)
{
    return size % sizeof(double) == 0 ? NULL : "a multiple of 8";
}

const struct test barrier = {"barrier", "One pp_barrier", COLLECTIVE(call_barrier, 0),
                             .check_size = any_data};
const struct test broadcast = {"broadcast", "One pp_broadcast from rank 0",
                               COLLECTIVE(call_broadcast, USES_PAYLOAD)};
const struct test allgather = {"allgather", "One pp_allgather of -s bytes from each rank",
                               COLLECTIVE(call_allgather, USES_PAYLOAD), .gathers = true};
const struct test allreduce = {"allreduce", "One pp_allreduce: a sum of -s bytes of doubles",
                               COLLECTIVE(call_allreduce, USES_PAYLOAD),
                               .check_size = part_of_a_double};
