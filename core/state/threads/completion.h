/* Completions: each is a pp_done that the library has accepted, and has yet to run. */
#pragma once

#include "core/state/peer.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"

/* Runs a `done` of the program's, within a progress round. */
static inline void ppi_run_done(pp_port *lane, pp_done done, pp_status status)
{
    ppi_begin_callback(lane);
    done.call(lane, status, done.user);
    ppi_end_callback(lane);
    lane->events++;
}

struct ppi_completion {
    struct ppi_list node;
    pp_done done;
    struct ppi_peer *peer;
    pp_status status;
    unsigned holders; /* The operation that made it, and each of its zero-copy sends. */
};

/* A completion is made before its operation is accepted, so that finishing cannot fail. Returns
 * NULL if memory has run out. */
struct ppi_completion *ppi_completion_new(struct ppi_peer *peer, pp_done done);
/* Both functions accept NULL. A completion is queued only once each of its holders has queued
 * it. */
void ppi_completion_free(struct ppi_completion *completion);
void ppi_completion_queue(struct ppi_completion *completion, pp_status status);

/* Queues a completion that has no peer and is embedded in its owner, unless it is queued already.
 * Its `done` is the library's own, and runs under the lane's lock. */
static inline void ppi_completion_queue_step(pp_port *lane, struct ppi_completion *step)
{
    ppi_list_add_once(&lane->completions, &step->node);
}

/* Runs the completions that are queued now. Any that their callbacks queue wait for the next
 * round. */
void ppi_completions_run(pp_port *lane);

/* The outcome of an operation that a blocking call waits for. It starts as zeros. */
struct ppi_result {
    bool is_known;
    pp_status status;
};

pp_done ppi_result_done(struct ppi_result *result);
/* A condition for ppi_block, whose context is the result. */
bool ppi_result_is_known(void *result);
