/* The ways to take a lane's lock that look at what other threads are doing. */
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

static bool try_plainly(pp_port *lane)
{
    if (!ppi_biased_lock_try_slowly(&lane->lock, lane->waiter))
        return false;
    ppi_background_serve_requests(lane);
    return true;
}

/* A thread that polls in a loop would otherwise take the lock again before any other could. */
static void let_others_go_first(const pp_port *lane)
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
    let_others_go_first(lane);
    ppi_lock_slowly(lane);
}

bool ppi_lock_unless_polled(pp_port *lane)
{
    if (ppi_biased_lock_take(&lane->lock))
        return true;
    if (!ppi_is_polled(lane))
        let_others_go_first(lane);
    bool is_held = try_plainly(lane);
    if (is_held || ppi_is_polled(lane))
        return is_held;
    /* While the lock is wanted, the background thread begins no further pass. */
    atomic_fetch_add_explicit(&lane->lock.wanted, 1, memory_order_relaxed);
    for (unsigned steps = 0; !(is_held = try_plainly(lane)) && !ppi_is_polled(lane);)
        ppi_back_off(&steps);
    atomic_fetch_sub_explicit(&lane->lock.wanted, 1, memory_order_relaxed);
    return is_held;
}

static bool lock_between_passes(pp_port *lane)
{
    if (!ppi_biased_lock_take(&lane->lock) && !try_plainly(lane))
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
    if (!lane->is_shared || lock_between_passes(lane))
        return true;

    /* While the lock is wanted, the next pass holds back. */
    atomic_fetch_add_explicit(&lane->lock.wanted, 1, memory_order_relaxed);
    bool is_held = false;
    for (unsigned steps = 0; !is_held && ppi_back_off(&steps);)
        is_held = !ppi_is_polled(lane) && lock_between_passes(lane);
    atomic_fetch_sub_explicit(&lane->lock.wanted, 1, memory_order_relaxed);
    return is_held;
}
