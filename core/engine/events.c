/* pp_wait, pp_wake, and the descriptor for a program's own event loop. */
#include "base/error.h"
#include "base/units.h"
#include "core/engine/progress.h"
#include "core/engine/work_left.h"
#include "core/link/burst.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"
#include "core/state/threads/work_item.h"

/* Where a thread keeps the counts that it has seen. A program tests a condition and then waits, so
 * an event that another thread handled in between must still end that wait. */
struct seen_counts {
    pp_port *lane;
    uint64_t *events_seen; /* NULL unless the lane is shared. */
    uint64_t *wakes_seen;
};

static pp_status find_seen_counts(pp_port *lane, struct seen_counts *seen)
{
    *seen = (struct seen_counts){lane, NULL, &lane->wakes_seen};
    if (!lane->is_shared)
        return PP_OK;
    struct ppi_thread_slot *slot = ppi_biased_lock_slot(&lane->lock);
    if (!slot)
        return ppi_out_of_memory("a thread's slot at a lane");
    seen->events_seen = &slot->events_seen;
    if (lane->job->is_multithreaded)
        seen->wakes_seen = &slot->wakes_seen;
    else if (!slot->has_waited)
        slot->events_seen = lane->all_events;
    slot->has_waited = true;
    return PP_OK;
}

static bool consume_events(const struct seen_counts *seen)
{
    const pp_port *lane = seen->lane;
    const bool is_new = seen->events_seen && ppi_update_seen(seen->events_seen, lane->all_events);
    return ppi_update_seen(seen->wakes_seen, atomic_load(&lane->wakes)) || is_new;
}

static bool has_event(void *context)
{
    const struct seen_counts *seen = context;
    return consume_events(seen) || (!ppi_is_polled(seen->lane) && seen->lane->events > 0);
}

static pp_status wait_for_event(pp_port *lane, int timeout_ms)
{
    struct seen_counts seen;
    if (find_seen_counts(lane, &seen) != PP_OK)
        return PP_ERR_MEMORY;
    lane->rounds_to_tick = 0;
    const uint64_t timeout = timeout_ms < 0 ? PPI_NEVER : (uint64_t)timeout_ms * PPI_MILLISECOND;
    /* A program that idles in many short waits must not pay for a spin in each. */
    lane->was_idle = !ppi_wait_for(lane, timeout, !lane->was_idle, has_event, &seen);
    if (lane->was_idle)
        return ppi_fail(PP_ERR_TIMEOUT, "pp_wait: nothing happened within %d ms", timeout_ms);
    return PP_OK;
}

pp_status pp_wait(pp_port *port, int timeout_ms)
{
    pp_status status = ppi_require_may_block(port, "pp_wait");
    if (status != PP_OK)
        return status;
    if (timeout_ms < -1)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_wait: the timeout is %d; use -1 for none", timeout_ms);
    ppi_lock_after_waiters(port);
    return ppi_unlock_with(port, wait_for_event(port, timeout_ms));
}

void pp_wake(pp_port *port)
{
    if (!port)
        return;
    /* Count before waking, because a sleeper clears its descriptor and then reads the count. */
    atomic_fetch_add(&port->wakes, 1);
    port->waiter->ops->wake(port->waiter, PPI_ALL_WAKE_FDS);
}

int pp_fd(pp_port *port)
{
    if (!port) {
        ppi_fail_null_port("pp_fd");
        return -1;
    }
    ppi_lock(port);
    int fd = port->waiter->ops->fd(port);
    ppi_unlock_quietly(port);
    return fd;
}

/* In a quick exchange the answer comes sooner than a sleeping thread would wake, so the lane waits
 * for it briefly. Returns whether the lane has work now. */
static bool spin_for_answer(pp_port *lane)
{
    enum { SPIN_TIME = 40 * PPI_MICROSECOND, QUICK_EXCHANGE = 2 * SPIN_TIME };
    const uint64_t now = ppi_now(lane), sent = ppi_parcels_sent(lane);
    const bool is_quick = sent != lane->sent_at_arm && now - lane->last_arm < QUICK_EXCHANGE;
    lane->last_arm = now;
    lane->sent_at_arm = sent;
    if (!is_quick || lane->job->is_oversubscribed || lane->is_shared)
        return false;
    while (!ppi_lane_has_work(lane, PPI_DUE_CALLBACKS, 0)) {
        if (ppi_now(lane) - now > SPIN_TIME)
            return false;
        ppi_poll_without_callbacks(lane);
    }
    return true;
}

static pp_status arm_descriptor(pp_port *lane)
{
    struct seen_counts seen;
    if (find_seen_counts(lane, &seen) != PP_OK)
        return PP_ERR_MEMORY;
    ppi_flush_bursts(lane);
    uint64_t deadline = PPI_NEVER;
    bool may_sleep = !spin_for_answer(lane) && ppi_event_loop_prepare(lane, &deadline);
    pp_status status = may_sleep ? lane->waiter->ops->arm(lane, deadline) : PP_OK;
    if (status == PP_OK && (!may_sleep || ppi_has_work_items(lane) || consume_events(&seen)))
        return ppi_fail(PP_AGAIN, "pp_arm: the lane has work; make progress, then arm it again");
    return status;
}

pp_status pp_arm(pp_port *port)
{
    pp_status status = ppi_require_may_block(port, "pp_arm");
    if (status != PP_OK)
        return status;
    ppi_lock(port);
    status = arm_descriptor(port);
    if (status != PP_OK)
        return ppi_unlock_with(port, status);
    ppi_unlock_quietly(port);
    return PP_OK;
}
