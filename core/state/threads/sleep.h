/* The threads that sleep on a lane, and what a thread that is awake owes them. Each of these needs
 * the lane's lock. */
#ifndef PPI_SLEEP_H
#define PPI_SLEEP_H

#include "core/state/job.h"

/* False if the lane has work for this thread. Otherwise fills the berth, and lowers `deadline` to
 * the lane's next timer. The thread may then unlock quietly and sleep, and afterwards calls
 * ppi_sleep_finish. */
bool ppi_sleep_prepare(pp_port *lane, bool runs_callbacks, struct ppi_sleeper *sleeper,
                       uint64_t *deadline);
void ppi_sleep_finish(const struct ppi_sleeper *sleeper);

/* The same for the program's event loop, which never says that it got up. */
bool ppi_event_loop_prepare(pp_port *lane, uint64_t *deadline);

static inline bool ppi_is_descriptor_armed(const pp_port *lane)
{
    return lane->sleepers.unwoken >> PPI_EVENT_LOOP_WAKE_FD & 1;
}

/* False if the lane has work that needs no callback. Otherwise the rails' descriptors will turn
 * readable once it has, and `deadline` is lowered to the lane's next timer. */
bool ppi_arm_rails(pp_port *lane, uint64_t *deadline);

/* Leaves the lane so that its sleepers miss nothing: armed again, or with their bells rung. */
void ppi_rearm_or_wake(pp_port *lane);

/* Records that something has happened which a sleeper may be waiting for. */
static inline void ppi_note_wakeup(pp_port *lane)
{
    lane->sleepers.is_wakeup_due = true;
}

static inline bool ppi_is_wakeup_due(const pp_port *lane)
{
    return lane->sleepers.is_wakeup_due;
}

/* The program's event loop does not count. */
static inline bool ppi_has_sleeping_thread(const pp_port *lane)
{
    return lane->sleepers.taken != 0;
}

/* The background thread's ppi_rearm_or_wake. An event loop need not wake for the frames that the
 * thread has sent, so it is woken only if `was_wakeup_due` before the thread's work. */
static inline void ppi_rearm_or_wake_in_background(pp_port *lane, bool was_wakeup_due)
{
    if (!ppi_has_sleeping_thread(lane))
        lane->sleepers.is_wakeup_due = was_wakeup_due;
    if (lane->sleepers.unwoken)
        ppi_rearm_or_wake(lane);
}

#endif
