/* Making progress until a condition holds, and sleeping while there is nothing to do. */
#pragma once

#include "core/state/job.h"

/* A condition is evaluated after every round, on the waiting thread and under the lane's lock, so
 * it may also start work. A sleeping thread evaluates it again only after a change to that lane, or
 * a wake-up. */
typedef bool (*ppi_condition)(void *context);

/* Why a thread waits, for a trace and for the report on a job that seems stuck. */
struct ppi_wait_reason {
    const char *caller;    /* The public function that waits, or NULL on a progress thread. */
    struct ppi_peer *peer; /* NULL unless the wait is for one particular peer. */
};

/* An entry in the lane's list of waiting threads. */
struct ppi_wait {
    struct ppi_wait *next;
    struct ppi_wait_reason cause;
};

/* Makes progress on the lane until `is_over`, or on all lanes if this thread is the lane's
 * `all_lanes_thread`. The caller holds the lane's lock, which is released meanwhile. It must not be
 * called from a callback. */
void ppi_block(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over, void *context);
/* Like ppi_block, but always makes progress on all lanes. */
void ppi_block_on_all_lanes(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over,
                            void *context);

/* Like ppi_block, but on this lane alone, and with rounds that run no callback. */
void ppi_block_without_callbacks(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over,
                                 void *context);

/* For pp_wait. Like ppi_block on one lane, for at least one round. Returns false on a timeout. */
bool ppi_wait_for(pp_port *lane, uint64_t timeout, bool may_spin, ppi_condition is_over,
                  void *context);

/* The lanes and rails that one progress thread serves. */
struct ppi_progress_assignment {
    pp_port *const *lanes;
    int lane_count;
    const bool *watches; /* The rails that wake this thread, by index. Others watch the rest. */
    const atomic_bool *must_stop; /* Whoever sets this must then wake the lanes. */
};

/* The body of a progress thread. The caller holds no lock. */
void ppi_run_progress_thread(const struct ppi_progress_assignment *assignment);

/* Marks the lane's events as seen by this thread. The program is about to test its own conditions
 * again, so no earlier event need end the thread's next pp_wait. */
void ppi_note_events_seen(pp_port *lane);
