/* What a library gives the benchmark of collectives. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum kind {
    BARRIER,
    FAN_IN,
    BROADCAST,
    REDUCE,
    ALLREDUCE,
    REDUCE_SCATTER,
    ALLGATHER,
    ALLTOALL,
    MANY,
    KINDS
};
/* MANY is this many allreduces that are posted together, each on its own part of the buffers. In
 * FAN_IN, every other rank sends this many messages to rank 0, and a barrier follows. */
enum { POSTED_TOGETHER = 64 };

/* The values are floats, and a reduction sums them. */
struct call {
    enum kind kind;
    int root;
    size_t count;         /* One rank's share, if the collective has a share for each rank. */
    float *mine, *result; /* A broadcast uses `mine` on the root, and `result` elsewhere. */
};

/* With `yields`, ranks outnumber the cores. */
void library_start(bool yields, int *rank, int *ranks);
void library_call(const struct call *call);
double library_maximum(double value);
void library_end(void);
