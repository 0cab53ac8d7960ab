/* The tests of collectives: each iteration is one call on every rank, and rank 0 times them. */
#include "run.h"

static inline void repeat(struct run *run, uint64_t iterations, struct meter *meter,
                          pp_status (*call)(const struct run *run))
{
    for (uint64_t done = 0; done < iterations; done++) {
        if (meter)
            meter_mark(meter, done);
        run_check(run, call(run));
    }
}

static pp_status call_barrier(const struct run *run)
{
    return pp_barrier(run->port);
}

static pp_status call_broadcast(const struct run *run)
{
    return pp_broadcast(run->port, 0, run->incoming, run->options->size);
}

static pp_status call_allgather(const struct run *run)
{
    return pp_allgather(run->port, run->outgoing, run->incoming, run->options->size);
}

static pp_status call_allreduce(const struct run *run)
{
    return pp_allreduce(run->port, run->incoming, run->options->size / sizeof(double), PP_DOUBLE,
                        PP_SUM);
}

static void lead(struct run *run, uint64_t iterations, struct meter *meter)
{
    const struct test *test = run->options->test;
    repeat(run, iterations, meter,
           test == &barrier     ? call_barrier
           : test == &broadcast ? call_broadcast
           : test == &allgather ? call_allgather
                                : call_allreduce);
}

static void follow(struct run *run, uint64_t iterations)
{
    lead(run, iterations, NULL);
}

static const char *any_data(uint64_t size)
{
    return size == 0 ? NULL : "0";
}

static const char *part_of_a_double(uint64_t size)
{
    return size % sizeof(double) == 0 ? NULL : "a multiple of 8";
}

#define COLLECTIVE .pace = ONE_AT_A_TIME, .is_collective = true, .lead = lead, .follow = follow

const struct test barrier = {"barrier", "One pp_barrier", COLLECTIVE, .objects_to = any_data};
const struct test broadcast = {"broadcast", "One pp_broadcast from rank 0", COLLECTIVE};
const struct test allgather = {"allgather", "One pp_allgather of -s bytes from each rank",
                               COLLECTIVE, .gathers = true};
const struct test allreduce = {"allreduce", "One pp_allreduce: a sum of -s bytes of doubles",
                               COLLECTIVE, .objects_to = part_of_a_double};
