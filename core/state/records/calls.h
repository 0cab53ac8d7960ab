/* The records that core/calls/ keeps in each lane and in each peer. */
#pragma once

#include "base/list.h"
#include <stdatomic.h>
#include <stdint.h>

/* The table of the calls that a lane has made.
 * Owner: core/calls/. */
struct ppi_calls {
    struct ppi_call **table, *first_free;
    uint32_t count;
    uint32_t with_deadline;
    _Atomic uint64_t relayed_bytes; /* Replies that this lane has left for other lanes to send. */
};

/* A lane's calls to one peer.
 * Owner: core/calls/. */
struct ppi_peer_calls {
    struct ppi_list pending;
    unsigned cancels_due; /* Canceled calls whose `on_reply` has yet to run. */
};
