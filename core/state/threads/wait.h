/* Making progress until something is true, asleep when there is none to make. */
#ifndef PPI_WAIT_H
#define PPI_WAIT_H

#include "core/state/job.h"

/* Asked after every pass, on the waiting thread and with the lane's lock, so it may also start
 * work. Only a change to that lane, or its bells, makes a sleeper ask again. */
typedef bool (*ppi_condition)(void *context);

/* Why a thread waits, for a trace and for a job that seems stuck. */
struct ppi_wait_reason {
    const char *caller; /* The function that the program called. NULL on a progress thread. */
    const struct ppi_peer *peer; /* NULL if it waits for no one peer. */
};

/* On its lane's list, for as long as it lasts. */
struct ppi_wait {
    struct ppi_wait *next;
    struct ppi_wait_reason cause;
};

/* Drives the lane, or all of them on the thread that is lane->driver_of_all. It is called and
 * returns with the lane's lock, which it lets go meanwhile. Not from inside a callback. */
void ppi_block(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over, void *context);
/* The same, driving all the lanes on any thread. */
void ppi_block_on_all_lanes(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over,
                            void *context);

/* Drives this lane alone as the background thread would, so that no callback runs on this thread.
 */
void ppi_block_without_callbacks(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over,
                                 void *context);

/* For pp_wait. Drives one lane, with its lock, for one pass at least. False if the time ran out. */
bool ppi_wait_for(pp_port *lane, uint64_t timeout, bool may_spin, ppi_condition is_over,
                  void *context);

/* What a progress thread is to do. */
struct ppi_progress_assignment {
    pp_port *const *lanes;
    int lane_count;
    const bool *watches; /* The rails that wake it, by index. Other threads must watch the rest. */
    const atomic_bool *must_stop; /* Whoever sets it rings the lanes' bells. */
};

/* Called with no lock. */
void ppi_run_progress_thread(const struct ppi_progress_assignment *duty);

/* The program will look again at what it waits for, so no event so far need end its pp_wait. */
void ppi_note_events_seen(pp_port *lane);

#endif
