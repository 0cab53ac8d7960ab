/* A pp_done that the library has accepted, until it has run. */
#ifndef PPI_COMPLETION_H
#define PPI_COMPLETION_H

#include "core/state/peer.h"
#include "core/state/threads/wait.h"

struct ppi_completion {
    struct ppi_list node;
    pp_done done;
    struct ppi_peer *peer;
    pp_status status;
    unsigned holders; /* Its maker, and any loans. */
};

/* Made before the operation is accepted, so that finishing cannot fail. NULL without memory. */
struct ppi_completion *ppi_completion_new(struct ppi_peer *peer, pp_done done);
/* These two accept NULL. It is queued only once each holder has asked for that. */
void ppi_completion_free(struct ppi_completion *completion);
void ppi_completion_queue(struct ppi_completion *completion, pp_status status);

/* Runs those that are queued now; what they queue in turn waits for the next pass. */
void ppi_completions_run(pp_port *lane);

/* For a call that blocks until an operation of its own is done. It starts as zeros. */
struct ppi_result {
    bool is_known;
    pp_status status;
};

pp_done ppi_result_done(struct ppi_result *result);
void ppi_result_block(struct ppi_result *result, pp_port *lane, struct ppi_wait_reason cause);
/* The same, and returns its status with a sentence. */
pp_status ppi_result_await(struct ppi_result *result, struct ppi_peer *peer, const char *caller);

#endif
