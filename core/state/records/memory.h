/* What one-sided memory keeps in the job, a lane, a peer and a route. */
#ifndef PPI_MEMORY_RECORDS_H
#define PPI_MEMORY_RECORDS_H

#include <pthread.h>

#include "base/list.h"
#include "base/table.h"
#include "base/timer.h"

/* region.c. A lane takes the lock only the first time that it meets a region. */
struct ppi_regions {
    pthread_mutex_t lock;
    struct ppi_table by_id;
    uint64_t last_id; /* The assembly starts it at random. */
};

/* slots.c. Slot 0 is none. */
struct ppi_signal_ids {
    struct ppi_signal_id *all;
    uint32_t used, capacity;
    uint32_t first_free, first_resting, last_resting;
};

/* A lane's views of regions, and its copies and revocations that are under way.
 * Owner: core/memory/. */
struct ppi_lane_memory {
    struct ppi_table views;
    struct ppi_signal_ids slots;
    struct ppi_list copying;   /* Accesses that wait for their turn to copy a slice. */
    uint64_t last_slice_burst; /* The lane's burst in which it last copied one. */

    /* revoke.c */
    struct ppi_list revocations;
    uint64_t revocation_count;
    uint64_t unswept;  /* How many of them the present sweep has yet to look at. */
    bool is_sweep_due; /* Something has happened since the present sweep began. */
    struct ppi_timer revoking;
};

/* Accesses of each size wait in a queue of their own, so that a short one passes a long one. */
enum { PPI_SMALL_ACCESSES, PPI_MEDIUM_ACCESSES, PPI_LARGE_ACCESSES, PPI_ACCESS_QUEUES };

/* The accesses and attachments between a lane and one peer.
 * Owner: core/memory/. */
struct ppi_peer_memory {
    /* Our accesses to its regions. */
    struct ppi_list waiting[PPI_ACCESS_QUEUES]; /* Have a part to start. */
    struct ppi_list attaching;                  /* The same, once the owner has said how. */
    struct ppi_list asked;                      /* Parts that wait for an answer, in order. */
    struct ppi_list moving;                     /* Parts that were posted to a link. */
    unsigned pending, asked_count, stripes;
    bool awaits_room;    /* One was turned down. */
    uint8_t first_queue; /* That gets what room there is next. */
    uint32_t last_access, revocations_heard;
    struct ppi_table attachments;

    struct ppi_table importers; /* Its attachments to ours. */
    uint64_t last_detached_at;  /* When it last answered a revocation. */
};

/* Signals that went as tags on the route's present link. It starts as zeros.
 * Owner: core/memory/. */
struct ppi_signal_count {
    uint32_t sent, answered;
    uint32_t taken;
    bool has_importers;
    /* Tags that the background thread has postponed. If their link has closed, the count goes on
     * for it until they are through, and this is its epoch. */
    uint32_t postponed, unsettled_epoch;
    uint32_t settled_epoch; /* Up to this one, the peer has said what it took. */
};

#endif
