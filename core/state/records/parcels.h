/* The records that core/parcels/ keeps in each lane and in each peer. */
#pragma once

#include "base/error.h"
#include "base/table.h"
#include "base/timer.h"
#include <pthread.h>

/* One peer's parcels that could not be handled straight from their frame.
 * Owner: core/parcels/receive/. */
struct ppi_inbox {
    struct ppi_arrival *assembling; /* The eager parcel that the peer's next piece belongs to. */
    struct ppi_list ordered, unordered;
    struct ppi_arrival *blocker; /* The ordered arrival that replies overtake, or NULL. */
    bool
        has_gap; /* An ordered parcel will never come, so no later ordered parcel may be handled. */
    /* Unordered arrivals that a placer has deferred, and unordered calls that are throttled. */
    struct ppi_list deferred, throttled;
    uint32_t deferred_count, deferred_packed, deferred_credits;
    uint32_t sweep_left; /* Deferred parcels whose placer has yet to be asked in this sweep. */
    struct ppi_list queue_node; /* Among the waiters of the lane's queue. */
};

/* A lane's share of the setting `receive_budget`.
 * Owner: core/parcels/receive/budget. */
struct ppi_budget {
    uint64_t used;
    uint64_t under_way;      /* The part that is neither parked nor held by a suspended peer. */
    struct ppi_list waiting; /* The peers that wait for budget, oldest first. */
    struct ppi_timer timer;
    unsigned idle_checks, suspended_peers;
};

/* One peer's use of its lane's budget.
 * Owner: core/parcels/receive/budget. */
struct ppi_budget_use {
    struct ppi_list waiting_node;
    uint64_t under_way; /* The charges of the peer's arrivals that are not parked. */
    bool is_suspended;  /* Its transfers have stopped, so it gets no more until they finish. */
    bool is_waiting;    /* An arrival was refused when the inbox was last advanced. */
};

/* A lane's kept parcels, by address.
 * Owner: core/parcels/receive/keep. */
struct ppi_kept {
    atomic_bool is_locked;
    struct ppi_table table;
    /* Released parcels whose memory the lane has yet to take back into its pool. */
    struct ppi_arrival *_Atomic released;
    uint64_t released_bytes;
};

/* A lane's parcels that wait for pp_take.
 * Owner: core/parcels/receive/queue. */
struct ppi_queue {
    struct ppi_list segments;
    struct ppi_list waiters; /* The peers whose parcels wait for room. */
    uint64_t bytes;
    uint64_t overflow; /* What lost clients have added since the queue became full. */
    bool is_full;      /* Set at the limit, and cleared at half of it. */
};

/* A lane's slabs. Only the lane changes them, and it takes `lock` to change the table.
 * Owner: core/parcels/receive/slab. */
struct ppi_slabs {
    struct ppi_slab *open; /* The slab that is being filled. */
    uint32_t room;         /* Its free bytes. */
    struct ppi_list full;
    pthread_mutex_t lock;
    struct ppi_table table;
    /* These two are read without the lock: the table's count, and the slab last found there. */
    atomic_uint count;
    struct ppi_slab *_Atomic recent;
};

/* This rank's rendezvous to one peer.
 * Owner: core/parcels/send/offer, core/link/client_watch. */
struct ppi_offers {
    struct ppi_list all;
    uint32_t last_id;
    unsigned count;
};

/* The short chunks that a lane has asked one peer for.
 * Owner: core/parcels/receive/pull. */
struct ppi_pulls {
    struct ppi_list all; /* In the order in which the peer answers. */
    uint64_t bytes;      /* Those that have yet to come. */
};

/* The writes that a lane has granted to its peers, and that have yet to land.
 * Owner: core/parcels/grant. */
struct ppi_grants {
    struct ppi_list all;
    uint32_t last_tag;
};

/* A pp_send that is being held back.
 * Owner: core/parcels/send/backpressure. */
struct ppi_backpressure {
    const struct ppi_peer *cause; /* The send's destination, or NULL if no send is held back. */
    struct ppi_list delayed;      /* Other peers, whose open frames are left to fill meanwhile. */
    struct ppi_timer timer;
};

/* The failures that pp_quiesce or pp_close has yet to report.
 * Owner: core/parcels/async_error. */
struct ppi_async_error {
    pp_status status; /* With `cause`, describes one of the failures. */
    struct ppi_error cause;
    uint64_t count;
};
