/* What the benchmark programs share. Each is run as `PROGRAM WORKLOAD SIZE COUNT WINDOW`, and
 * prints the seconds that one message took. A window of 0 means one stream, as for ppperf. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <stdbool.h>
#include <stddef.h>

struct workload {
    const char *name;
    void (*run)(long count);
    int messages_each; /* 2 where an iteration is a round trip. */
};

struct work {
    const struct workload *workload;
    size_t size;
    long count, window;
    char *outgoing, *incoming;
    bool leads; /* This process sends first, and prints. */
};

extern struct work work;

/* `workloads` ends with a NULL name. Exits after bad usage. */
void choose_work(int argc, char **argv, const struct workload *workloads);

/* Becomes two processes, each bound to a processor of its own. Returns the other's id. */
int fork_pair(void);
/* Ends the pair, with a failure if either has failed. */
int join_pair(void);

/* Warms up with a tenth of the count, then times the whole and prints. */
void measure(void);

/* How many of the `left` messages go before the next acknowledgement. */
long next_window(long left);

_Noreturn void die(const char *what, const char *why);
/* Returns `result`, unless it is negative: then it dies with errno. */
long must(long result, const char *what);

#endif
