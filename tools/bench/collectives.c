/* Times collectives: `PROGRAM spin|yield MILLISECONDS KIND:BYTES...`. BYTES is the larger of a
 * rank's two buffers. At the end rank 0 prints the seconds of one call for each case, which is the
 * median of several runs of about that length.
 *
 * Calls follow each other with no barrier, and the root goes round the ranks, as in the Intel MPI
 * Benchmarks. A run takes as long as its slowest rank. */
#include "collectives.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "basics.h"

enum { RUNS = 5 };

static const char *const names[KINDS] = {"barrier",   "fan_in",    "broadcast",
                                         "reduce",    "allreduce", "reduce_scatter",
                                         "allgather", "alltoall",  "many"};
static int rank, ranks;

static float value_at(int owner, size_t index)
{
    return (float)(index % 1021 + (size_t)owner);
}

static float expected_at(const struct call *call, size_t index)
{
    const size_t own_part = (size_t)rank * call->count;
    const int owner = (int)(index / call->count);
    if (call->kind == BROADCAST)
        return value_at(call->root, index);
    if (call->kind == ALLGATHER || call->kind == ALLTOALL)
        return value_at(owner, (call->kind == ALLTOALL ? own_part : 0) + index % call->count);
    const float first = value_at(0, call->kind == REDUCE_SCATTER ? own_part + index : index);
    return (float)ranks * (first + (float)(ranks - 1) / 2);
}

static void call_and_check(const struct call *call, size_t total)
{
    library_call(call);
    const bool is_root = rank == call->root;
    if (call->kind <= FAN_IN || (call->kind == BROADCAST && is_root) ||
        (call->kind == REDUCE && !is_root))
        return;
    for (size_t i = 0; i < (call->kind == REDUCE_SCATTER ? call->count : total); i++)
        if (call->result[i] != expected_at(call, i))
            die(names[call->kind], "its result is wrong");
}

static double time_run(struct call *call, long count)
{
    library_maximum(0);
    const double start = seconds_now();
    for (long i = 0; i < count; i++) {
        call->root = call->root + 1 < ranks ? call->root + 1 : 0;
        library_call(call);
    }
    return library_maximum(seconds_now() - start) / (double)count;
}

static double time_case(enum kind kind, size_t size, double run_seconds)
{
    const size_t shares = kind == MANY             ? POSTED_TOGETHER
                          : kind >= REDUCE_SCATTER ? (size_t)ranks
                                                   : 1;
    const size_t count = size / sizeof(float) >= shares ? size / sizeof(float) / shares : 1;
    const size_t total = count * shares;
    struct call call = {kind, 0, count, malloc(total * sizeof(float)),
                        malloc(total * sizeof(float))};
    if (!call.mine || !call.result)
        die(names[kind], "no memory");
    for (size_t i = 0; i < total; i++) {
        call.mine[i] = value_at(rank, i);
        call.result[i] = -1;
    }
    call_and_check(&call, total);

    long calls = 2;
    while (time_run(&call, calls) * (double)calls < run_seconds / 2)
        calls *= 2;
    double times[RUNS];
    for (int run = 0; run < RUNS; run++)
        times[run] = time_run(&call, calls);
    sort_times(times, RUNS);
    free(call.mine);
    free(call.result);
    return times[RUNS / 2];
}

int main(int argc, char **argv)
{
    double *seconds = calloc((size_t)argc, sizeof *seconds);
    if (argc < 4 || !seconds)
        die("usage", "collectives spin|yield MILLISECONDS KIND:BYTES...");
    library_start(strcmp(argv[1], "yield") == 0, &rank, &ranks);
    for (int i = 3; i < argc; i++) {
        char *size = argv[i];
        const char *name = strsep(&size, ":");
        enum kind kind = 0;
        while (kind < KINDS && strcmp(name, names[kind]) != 0)
            kind++;
        if (kind == KINDS || !size)
            die(name, "there is no such case");
        seconds[i] = time_case(kind, strtoul(size, NULL, 10), strtod(argv[2], NULL) / 1000);
    }
    for (int i = 3; rank == 0 && i < argc; i++)
        printf("%g\n", seconds[i]);
    fflush(stdout);
    library_end();
    free(seconds);
    return 0;
}
