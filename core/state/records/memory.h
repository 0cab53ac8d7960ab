/* What one-sided memory keeps in the job, a lane, a peer and a route. */
#pragma once

#include <pthread.h>

#include "base/list.h"
#include "base/table.h"
#include "base/timer.h"

/* The regions that this rank has exposed. A lane takes the lock only when it first uses a
 * region. */
struct ppi_regions {
    pthread_mutex_t lock;
    struct ppi_table by_id;
    /* Gives each region its id. If this is NULL, the ids count up. */
    pp_status (*random)(void *bytes, size_t size);
    uint64_t last_id;
};

/* A lane's table of signal ids: see core/memory/signals.h. The id 0 means none. */
struct ppi_signal_ids {
    struct ppi_signal_id *all;
    uint32_t used;
    uint32_t first_free, first_quarantined, last_quarantined;
};

/* A lane's views of regions, and its copies and revocations that are under way.
 * Owner: core/memory/. */
struct ppi_lane_memory {
    struct ppi_table views;
    struct ppi_signal_ids signal_ids;
    struct ppi_list copying;   /* Accesses that wait for their turn to copy a slice. */
    uint64_t last_slice_burst; /* The `burst` of the lane when it last copied a slice. */

    struct ppi_list revocations;
    uint64_t revocation_count;
    uint64_t unswept;  /* How many revocations the current sweep has yet to visit. */
    bool is_sweep_due; /* An event since the current sweep began calls for another sweep. */
    struct ppi_timer sweep_timer;
};

/* Accesses wait in one queue for each size class, so that a short access can overtake a long
 * one. */
enum { PPI_SMALL_ACCESSES, PPI_MEDIUM_ACCESSES, PPI_LARGE_ACCESSES, PPI_ACCESS_QUEUES };

/* The accesses and attachments between a lane and one peer.
 * Owner: core/memory/, core/link/client_watch. */
struct ppi_peer_memory {
    /* This lane's accesses to the peer's regions. */
    struct ppi_list waiting[PPI_ACCESS_QUEUES]; /* Accesses that have a part to start. */
    struct ppi_list attaching;                  /* Accesses that wait for ATTACHED. */
    struct ppi_list requested;                  /* Parts sent as requests, oldest first. */
    struct ppi_list rma_in_flight;              /* Parts posted as RMA operations. */
    unsigned pending, requested_count, stripes;
    uint64_t requested_bytes; /* What the owner has yet to send for the gets in `requested`. */
    bool awaits_room;         /* An access has returned PP_AGAIN. */
    bool has_flush_due;       /* A part's flush has found no room. */
    uint8_t first_queue;      /* The queue in `waiting` that is served first next time. */
    uint32_t last_access, revocations_received;
    struct ppi_table attachments;

    struct ppi_table importers; /* The peer's attachments to this rank's regions. */
    uint64_t last_detached_at;  /* When the peer last answered a revocation. */
};

/* Counts the signals that travel as tags on the route's current link. It starts as zeros.
 * Owner: core/memory/. */
struct ppi_signal_count {
    uint32_t sent, acked;
    uint32_t received;
    bool has_importers;
    /* Tags that the background thread has postponed. If their link closes, `received` goes on
     * counting for that link until they are handled, and `unsettled_epoch` names the link. */
    uint32_t postponed, unsettled_epoch;
    uint32_t settled_epoch; /* The peer has sent its final count for every link up to this epoch. */
};
