/* Who may touch a lane. With one lane and threads=single the lock keeps out only the background
 * thread, and costs the program two plain stores.
 *
 * A public function checks what never changes, calls ppi_lock, does its work, and calls ppi_unlock.
 * Everything below it expects the lock held. The lock is let go while a callback runs and while a
 * thread waits, so a thread never waits for one lane's lock with another's in hand. */
#ifndef PPI_LOCK_H
#define PPI_LOCK_H

#include "core/state/threads/sleep.h"

/* For a thread that is not favoured. */
void ppi_lock_slowly(pp_port *lane);

static inline void ppi_lock(pp_port *lane)
{
    if (PPI_UNLIKELY(PPI_UNLIKELY(lane->is_shared) ? !ppi_biased_lock_take(&lane->lock)
                                                   : !ppi_biased_lock_enter_sole(&lane->lock)))
        ppi_lock_slowly(lane);
}

/* Where the sleepers are seen to otherwise. */
static inline void ppi_unlock_quietly(pp_port *lane)
{
    if (PPI_UNLIKELY(lane->is_shared))
        ppi_biased_lock_release(&lane->lock);
    else
        ppi_biased_lock_leave(&lane->lock.sole);
}

/* Wakes the threads that sleep on the lane, if the holder has left them something. */
static inline void ppi_unlock(pp_port *lane)
{
    if (PPI_UNLIKELY(lane->is_shared) && PPI_UNLIKELY(lane->sleepers.unwoken))
        ppi_rearm_or_wake(lane);
    ppi_unlock_quietly(lane);
}

/* For a function that ends with `return ppi_unlock_with(lane, work(lane))`. */
static inline pp_status ppi_unlock_with(pp_port *lane, pp_status status)
{
    ppi_unlock(lane);
    return status;
}

/* These two go around each call of the program's code, and of any pp_done. In between, other
 * threads may do to the lane whatever the callback could, but none begins a pass or a visit. */
static inline void ppi_begin_callback(pp_port *lane)
{
    assert(!ppi_is_postponing(lane));
    ppi_unlock_quietly(lane);
}

static inline void ppi_end_callback(pp_port *lane)
{
    ppi_lock(lane);
}

/* ppi_lock for a thread that comes again and again, and so lets those that wait go first. */
void ppi_lock_after_waiters(pp_port *lane);
/* The same on a shared lane, but false at once if another thread's pass has the lock. */
bool ppi_lock_unless_polled(pp_port *lane);

/* Takes the lock between two passes, or soon gives up. For any thread, even one that holds another
 * lane's lock or is in its callback. A visitor runs no callback, and does not block. */
bool ppi_try_lock_between_rounds(pp_port *lane);

#endif
