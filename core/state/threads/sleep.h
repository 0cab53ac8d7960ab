/* Putting threads to sleep on a lane, and waking them. Every function needs the lane's lock. */
#pragma once

#include "core/state/job.h"

/* Returns false if the lane has work for this thread. Otherwise fills `sleeper`, and lowers
 * `deadline` to the lane's next timer. The thread may then call ppi_unlock_quietly and sleep, and
 * must call ppi_sleep_finish afterwards. */
bool ppi_sleep_prepare(pp_port *lane, bool runs_callbacks, struct ppi_sleeper *sleeper,
                       uint64_t *deadline);
void ppi_sleep_finish(const struct ppi_sleeper *sleeper);

/* ppi_sleep_prepare for the program's event loop, which never reports that it has woken. */
bool ppi_event_loop_prepare(pp_port *lane, uint64_t *deadline);

static inline bool ppi_is_descriptor_armed(const pp_port *lane)
{
    return lane->sleepers.unwoken >> PPI_EVENT_LOOP_WAKE_FD & 1;
}

/* Returns false if the lane has work that needs no callback. Otherwise arms the rails, so that
 * their descriptors become readable when work comes, and lowers `deadline` to the next timer. */
bool ppi_arm_rails(pp_port *lane, uint64_t *deadline);

/* Makes sure that the lane's sleepers miss nothing, by arming the rails again or waking them. */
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

/* Whether a thread sleeps on the lane. The program's event loop does not count. */
static inline bool ppi_has_sleeping_thread(const pp_port *lane)
{
    return lane->sleepers.taken != 0;
}

/* The background thread's ppi_rearm_or_wake. An event loop need not wake for the frames that the
 * background thread has sent, so it is woken only if `was_wakeup_due` before that thread's work. */
static inline void ppi_rearm_or_wake_in_background(pp_port *lane, bool was_wakeup_due)
{
    if (!ppi_has_sleeping_thread(lane))
        lane->sleepers.is_wakeup_due = was_wakeup_due;
    if (lane->sleepers.unwoken)
        ppi_rearm_or_wake(lane);
}
