/* The slow paths of a lane's lock, which take account of what other threads are doing. */
#include "core/state/threads/lock.h"

#include "core/state/threads/background_alarm.h"

void ppi_lock_slowly(pp_port *lane)
{
    if (lane->is_shared)
        ppi_biased_lock_take_slowly(&lane->lock, lane->waiter);
    else
        ppi_biased_lock_take_sole_slowly(&lane->lock, lane->waiter);
    ppi_background_serve_requests(lane);
}

static bool try_lock_slowly(pp_port *lane)
{
    if (!ppi_biased_lock_try_slowly(&lane->lock, lane->waiter))
        return false;
    ppi_background_serve_requests(lane);
    return true;
}

/* A thread that polls in a loop would otherwise take the lock again before any other could. */
static void yield_to_waiters(const pp_port *lane)
{
    unsigned steps = 0;
    while (atomic_load_explicit(&lane->lock.wanted, memory_order_relaxed) && ppi_back_off(&steps))
        continue;
}

void ppi_lock_after_waiters(pp_port *lane)
{
    if (lane->is_shared ? ppi_biased_lock_take(&lane->lock)
                        : ppi_biased_lock_enter_sole(&lane->lock))
        return;
    yield_to_waiters(lane);
    ppi_lock_slowly(lane);
}

bool ppi_lock_unless_polled(pp_port *lane)
{
    assert(lane->is_shared);
    if (ppi_biased_lock_take(&lane->lock))
        return true;
    if (!ppi_is_polled(lane))
        yield_to_waiters(lane);
    bool is_held = try_lock_slowly(lane);
    if (is_held || ppi_is_polled(lane))
        return is_held;
    /* While the lock is wanted, the background thread begins no further round. */
    atomic_fetch_add_explicit(&lane->lock.wanted, 1, memory_order_relaxed);
    for (unsigned steps = 0; !(is_held = try_lock_slowly(lane)) && !ppi_is_polled(lane);)
        ppi_back_off(&steps);
    atomic_fetch_sub_explicit(&lane->lock.wanted, 1, memory_order_relaxed);
    return is_held;
}

static bool try_lock_if_not_polled(pp_port *lane)
{
    if (!ppi_biased_lock_take(&lane->lock) && !try_lock_slowly(lane))
        return false;
    if (!ppi_is_polled(lane))
        return true;
    ppi_biased_lock_release(&lane->lock);
    return false;
}

bool ppi_try_lock_between_rounds(pp_port *lane)
{
    if (ppi_running_lane == lane)
        return false;
    if (!lane->is_shared || try_lock_if_not_polled(lane))
        return true;

    /* While the lock is wanted, the polling thread holds back its next round. */
    atomic_fetch_add_explicit(&lane->lock.wanted, 1, memory_order_relaxed);
    bool is_held = false;
    for (unsigned steps = 0; !is_held && ppi_back_off(&steps);)
        is_held = !ppi_is_polled(lane) && try_lock_if_not_polled(lane);
    atomic_fetch_sub_explicit(&lane->lock.wanted, 1, memory_order_relaxed);
    return is_held;
}
