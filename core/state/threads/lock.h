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
void ppi_lock_plainly(pp_port *lane);

static inline void ppi_lock(pp_port *lane)
{
    if (PPI_UNLIKELY(PPI_UNLIKELY(lane->is_shared) ? !ppi_mutex_lock_by_favour(&lane->mutex)
                                                   : !ppi_mutex_enter_sole(&lane->mutex)))
        ppi_lock_plainly(lane);
}

/* Where the sleepers are seen to otherwise. */
static inline void ppi_unlock_quietly(pp_port *lane)
{
    if (PPI_UNLIKELY(lane->is_shared))
        ppi_mutex_unlock(&lane->mutex);
    else
        ppi_mutex_leave(&lane->mutex.sole);
}

/* Wakes the threads that sleep on the lane, if the holder has left them something. */
static inline void ppi_unlock(pp_port *lane)
{
    if (PPI_UNLIKELY(lane->is_shared) && PPI_UNLIKELY(lane->sleepers.unrung))
        ppi_sleepers_serve(lane);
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
    assert(!lane->background.postpones);
    ppi_unlock_quietly(lane);
}

static inline void ppi_end_callback(pp_port *lane)
{
    ppi_lock(lane);
}

/* Whether a thread of the program is in a pass. With the lock held, that means in a callback. */
static inline bool ppi_is_polled(const pp_port *lane)
{
    return atomic_load_explicit(&lane->is_polled, memory_order_relaxed);
}

/* ppi_lock for a thread that comes again and again, and so lets those that wait go first. */
void ppi_lock_last(pp_port *lane);
/* The same on a shared lane, but false at once if another thread's pass has the lock. */
bool ppi_lock_unless_polled(pp_port *lane);

/* Takes the lock between two passes, or soon gives up. For any thread, even one that holds another
 * lane's lock or is in its callback. A visitor runs no callback, and does not block. */
bool ppi_try_visit(pp_port *lane);

static inline void ppi_end_visit(pp_port *lane)
{
    ppi_unlock(lane);
}

#endif
