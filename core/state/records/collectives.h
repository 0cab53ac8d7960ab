/* What a lane keeps for its collectives. */
#pragma once

#include <parcelport.h>

#include "base/interrupt.h"
#include "base/list.h"

/* The state of a lane's collectives.
 * Owner: core/collectives/. */
struct ppi_collectives {
    /* The unexpected queue: messages not yet received, and all abort notices. */
    struct ppi_list unexpected;
    struct ppi_pipeline *pipeline; /* The ring that takes arriving segments, or NULL. */
    uint32_t next_tag;
    bool is_in_use;                 /* A thread is in a collective on this lane. */
    struct ppi_interrupt interrupt; /* Of that thread's call. */
    const char *caller;             /* The public function of the latest collective. */

    unsigned in_flight; /* Messages that are too large for a frame, and have yet to complete. */
    struct ppi_peer *failed_peer; /* The first peer that such a message failed to reach. */
    pp_status send_failure;

    bool has_aborted; /* This lane can run no more collectives. */
    int failed_rank;  /* The rank that the latest failure is blamed on. */
};
