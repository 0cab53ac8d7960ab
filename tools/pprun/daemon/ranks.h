/* The ranks of one host. This module starts them, reports how they exit, and terminates them. */
#pragma once

#include "tools/pprun/daemon/host_setup.h"
#include "tools/pprun/daemon/timeout_report.h"
#include "tools/pprun/tree/stdin_forwarding.h"

/* The states follow each other in this order, and any may be skipped. */
enum ranks_state {
    RANKS_WAITING, /* START has not come. */
    RANKS_RUNNING,
    RANKS_TERMINATING, /* The ranks were sent a signal, and have GRACE_PERIOD to exit. */
    RANKS_KILLED,      /* The ranks were sent SIGKILL. */
    RANKS_DONE,        /* The ranks have all ended, and their output has been sent. */
};

struct ranks {
    struct host_setup *setup;
    struct sink up;
    enum ranks_state state;
    struct rank *list;
    uint32_t started, running;
    uint32_t unclosed;   /* How many ranks have exited with status 0 and a port still open. */
    char *first_failure; /* The job's first failure under --keep-going, or NULL. */
    struct input_writer input;
    struct timeout_report timeout_report;
    uint64_t deadline;      /* For the ranks to exit, or for their children to finish writing. */
    uint64_t blocked_since; /* Since when the output has had no credit, or 0 if it has some. */
};

void ranks_init(struct ranks *ranks, struct host_setup *setup, struct sink up);
/* The ranks are forked in the next calls of ranks_advance. */
void ranks_start(struct ranks *ranks);
/* Sends the signal to each rank's process group. */
void ranks_signal(const struct ranks *ranks, int signal);
/* Sends the signal likewise, and SIGKILL after GRACE_PERIOD. */
void ranks_end(struct ranks *ranks, int signal);

/* `has_credit` says whether `up` can take more output. */
void ranks_watch(struct ranks *ranks, struct poller *poller, bool has_credit);
/* Call it after each poller_wait. */
void ranks_advance(struct ranks *ranks);
/* Call it for every child that was reaped. It ignores those that are not ranks. */
void ranks_reaped(struct ranks *ranks, pid_t pid, int status);

void ranks_free(struct ranks *ranks);
