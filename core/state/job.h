/* This rank's record of the job, which all of its lanes share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include <parcelport.h>

#include "base/heap.h"
#include "base/interrupt.h"
#include "base/settings/settings.h"
#include "core/state/lane.h"

enum ppi_phase { PPI_OPEN, PPI_STARTING, PPI_RUNNING, PPI_CLOSING, PPI_FAILED };

/* The job's list of the ranks that are gone. See lost_ranks.h. */
struct ppi_losses {
    struct ppi_lost_ranks *table; /* NULL until the job starts. */
    /* The members below are under lane 0's lock. */
    uint32_t reported; /* How many losses the program's handler has been called for. */
    pp_loss_handler handler;
    void *user;
    bool is_leaving; /* This rank is in ppi_survivors_quiesce, which others may have left. */
};

struct ppi_connection;

/* The port's connected peers. See connection.h.
 * Owner: core/link/connection, core/engine/counters. */
struct ppi_connections {
    pthread_mutex_t lock;
    struct ppi_table by_number, by_owner;
    atomic_int count, created;
    _Atomic uint64_t opened, lost;
    atomic_bool has_given_up; /* A lane has stopped delivering to a connected peer at a deadline. */
    void (*review)(pp_port *lane, struct ppi_work_item *item);
    /* Is told, under the lock, of the end of each connection that has a `session`. */
    void (*note_end)(struct ppi_connection *connection);
};

/* While the job runs, the lanes change only those members that are atomic or have their own
 * lock. */
struct ppi_job {
    struct ppi_settings settings;
    struct ppi_log log;
    _Atomic enum ppi_phase phase; /* Any thread may read counters, even during pp_start. */
    atomic_bool has_warned_of_fallback;
    bool is_in_close;         /* Set when pp_close is called, which is before the phase changes. */
    atomic_bool is_quiescing; /* In pp_quiesce or pp_close, where no queue holds a rank back. */
    atomic_int overflowing_queues; /* While there is one, no client may connect: see queue.c. */
    bool has_closed_rails;
    bool is_cut_off; /* The rank makes no more links, and handles no more parcels. */
    int rank, size;
    uint64_t id;   /* Tells this job from all others. It is no secret. */
    uint64_t host; /* Equal in the processes of one host. */
    struct ppi_actions actions;

    struct ppi_address_table address_tables[PPI_MAX_PROVIDERS]; /* In order of preference. */
    int address_table_count;
    /* The number of rails in each lane. It rises while the job runs, when service rails open. */
    atomic_int rail_count;

    uint32_t credit_window;  /* In frames. */
    uint64_t receive_budget; /* Each lane's share, in bytes. */
    uint64_t start_deadline;
    int numa_node;          /* The node for the lanes' memory, or -1 to let the system choose. */
    bool is_multithreaded;  /* Several threads may use one lane. */
    bool is_oversubscribed; /* Ranks outnumber their cores, so a thread that spins must yield. */

    /* assembly/ owns these objects, and the core never looks inside them. */
    struct ppi_bootstrap *bootstrap;
    struct ppi_pollers *pollers;
    struct ppi_service *_Atomic service;
    pthread_mutex_t service_lock; /* Held while `service` is being made. */
    struct ppi_background_thread *background_thread;
    /* Reports a failed peer to the failure detector, and may be NULL. It is called on a lane's
     * thread before the program can learn of the loss. Every rank then learns that either the peer
     * or this rank is gone. */
    void (*note_loss)(struct ppi_bootstrap *bootstrap, int peer, bool is_own_fault);
    /* Asks the failure detector whether a stalled peer is lost. It may be NULL. */
    void (*suspect)(struct ppi_bootstrap *bootstrap, int peer);
    /* These have the failure detector declare a peer lost, or this rank. They may be NULL. */
    void (*expel)(struct ppi_bootstrap *bootstrap, int peer);
    void (*note_leaving)(struct ppi_bootstrap *bootstrap);
    struct ppi_interrupt start_interrupt, close_interrupt; /* Set when those calls begin. */

    struct ppi_job *_Atomic next_listed; /* See core/engine/interrupt.h. */

    pp_port *lanes[PPI_MAX_LANES];
    int lane_count;

    struct ppi_losses losses;
    struct ppi_connections connections;
    struct ppi_regions regions;
    struct ppi_heap heap;

    struct ppi_rail_names *rail_names;       /* The names of each rail's counters. */
    struct ppi_trace_file *trace_file;       /* NULL unless `trace` is set. */
    void (*report_waits)(const char *lines); /* See core/engine/explain.h. */
};

/* Each of these fails with a message that opens with `caller`, the name of the public function. */
pp_status ppi_fail_null_port(const char *caller);
pp_status ppi_require_phase(const pp_port *lane, enum ppi_phase phase, const char *caller);
pp_status ppi_require_no_callback(const char *caller);
/* Requires that the job is running, and that this thread is not inside a callback. */
pp_status ppi_require_may_block(const pp_port *lane, const char *caller);

/* Asserts that the lane's lock is held. Only pp_start and the end of pp_close use a lane without
 * its lock, because no other thread exists then. */
#define ppi_assert_locked(lane) \
    assert((lane)->job->phase != PPI_RUNNING || ppi_biased_lock_is_held(&(lane)->lock))

/* The name of the public function that is waiting for quiescence. */
static inline const char *ppi_quiescing_function(const struct ppi_job *job)
{
    return job->is_in_close ? "pp_close" : "pp_quiesce";
}
