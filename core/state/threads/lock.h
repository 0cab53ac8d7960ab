/*
 * Locking a lane. With one lane and threads=single, the lock keeps out only the background thread,
 * and costs the program two plain stores.
 *
 * A public function checks what never changes, calls ppi_lock, does its work, and calls ppi_unlock.
 * Every function below it expects the lock to be held. The lock is released while a callback runs
 * and while a thread sleeps, so no thread waits for one lane's lock while it holds another's.
 */
#pragma once

#include "core/state/threads/sleep.h"

/* Takes the lock for a thread that does not have the bias. */
void ppi_lock_slowly(pp_port *lane);

static inline void ppi_lock(pp_port *lane)
{
    if (PPI_UNLIKELY(PPI_UNLIKELY(lane->is_shared) ? !ppi_biased_lock_take(&lane->lock)
                                                   : !ppi_biased_lock_enter_sole(&lane->lock)))
        ppi_lock_slowly(lane);
}

/* Unlocks without waking sleepers, for a caller that has changed nothing or wakes them itself. */
static inline void ppi_unlock_quietly(pp_port *lane)
{
    if (PPI_UNLIKELY(lane->is_shared))
        ppi_biased_lock_release(&lane->lock);
    else
        ppi_biased_lock_leave(&lane->lock.sole);
}

/* Unlocks, and wakes the threads that sleep on the lane if the holder has left them work. */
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

/* These calls surround every callback, including the library's own pp_done. Meanwhile other threads
 * may do to the lane whatever the callback could, but none begins a progress round or succeeds in
 * ppi_try_lock_between_rounds. */
static inline void ppi_begin_callback(pp_port *lane)
{
    assert(!ppi_is_postponing(lane));
    ppi_unlock_quietly(lane);
}

static inline void ppi_end_callback(pp_port *lane)
{
    ppi_lock(lane);
}

/* ppi_lock for a thread that locks in a loop, and so lets waiting threads go first. */
void ppi_lock_after_waiters(pp_port *lane);
/* Like ppi_lock_after_waiters on a shared lane, but returns false at once if another thread's
 * progress round holds the lock. */
bool ppi_lock_unless_polled(pp_port *lane);

/* Takes the lock between two progress rounds, or soon gives up. Any thread may call this, even one
 * that holds another lane's lock or is in another lane's callback. While it holds the lock, the
 * caller must not run a callback or block. */
bool ppi_try_lock_between_rounds(pp_port *lane);
