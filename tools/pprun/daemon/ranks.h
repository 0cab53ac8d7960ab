/* The ranks of one host: starts them, reports how they end, and ends them. */
#ifndef PPRUN_RANKS_H
#define PPRUN_RANKS_H

#include "tools/pprun/daemon/timeout_report.h"
#include "tools/pprun/tree/stdin_forwarding.h"

struct ranks {
    const struct host_setup *setup;
    struct sink up;
    struct rank *list;
    uint32_t wanted, started, running;
    uint32_t unclosed; /* How many have exited with status 0 and a port still open. */
    struct input_writer input;
    struct timeout_report timeout_report;
    bool ending, killed, done;
    uint64_t deadline;      /* For the ranks to end, or for what they left to finish writing. */
    uint64_t blocked_since; /* When their output last ran out of credit, if it still has none. */
};

void ranks_init(struct ranks *ranks, const struct host_setup *setup, struct sink up);
/* They start over the next turns. */
void ranks_start(struct ranks *ranks);
/* For each rank's process group. */
void ranks_signal(const struct ranks *ranks, int signal);
/* The same, with SIGKILL to follow after GRACE. */
void ranks_end(struct ranks *ranks, int signal);

/* `has_credit`: whether `up` can take more output. */
void ranks_watch(struct ranks *ranks, struct poller *poller, bool has_credit);
/* After each wait. Sets `done` once they have all ended, and their output was sent. */
void ranks_advance(struct ranks *ranks);
/* Is told of each child that was reaped, its own or not. */
void ranks_reaped(struct ranks *ranks, pid_t pid, int status);

void ranks_free(struct ranks *ranks);

#endif
