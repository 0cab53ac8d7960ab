/* Spins, then sleeps: for the calls that block, for pp_wait, and for a program's own event loop. */
#include "core/wait.h"

#include "core/errand.h"
#include "core/error.h"
#include "core/peer.h"
#include "core/progress.h"
#include "core/units.h"

/* Long enough to outlast a peer's own wake-up, or two ranks would take turns to fall asleep. */
#define SPIN (200 * PPI_MICROSECOND)
enum { PASSES_A_CLOCK_READ = 32 };

struct wait {
    pp_port *const *lanes;
    int lane_count;
    uint64_t timeout;
    bool may_spin;
    ppi_condition is_over;
    void *context;
};

/* False if the lane has work. Otherwise lowers `deadline` to its next timer. */
static bool arm(pp_port *lane, uint64_t *deadline)
{
    /* Whatever ends the sleep, or prevents it, may be news of a link. */
    lane->changes_due = true;
    if (!ppi_list_is_empty(&lane->attention) || !ppi_list_is_empty(&lane->completions) ||
        ppi_has_errands(lane))
        return false;
    for (int i = 0; i < lane->job->rail_count; i++)
        if (lane->rails[i] && !lane->rails[i]->ops->arm(lane->rails[i]))
            return false;
    PPI_EACH (struct ppi_list, node, &lane->stalled)
        *deadline = ppi_min(*deadline, PPI_OWNER(node, struct ppi_peer, work_node)->wake_at);
    *deadline = ppi_min(*deadline, ppi_timers_next(&lane->timers));
    return true;
}

static void try_to_sleep(const struct wait *wait, uint64_t deadline)
{
    for (int i = 0; i < wait->lane_count; i++)
        if (!arm(wait->lanes[i], &deadline))
            return;
    wait->lanes[0]->waiter->ops->sleep(wait->lanes, wait->lane_count, deadline);
}

/* Returns false if the time ran out. The clock is not read unless the wait lasts. */
static bool run(const struct wait *wait)
{
    const pp_port *first = wait->lanes[0];
    uint64_t deadline = 0, spin_until = 0, tick = first->last_tick;
    bool was_busy = true, is_spinning = wait->may_spin && wait->timeout > 0;
    for (unsigned passes = 1;; passes++) {
        bool is_busy = false;
        for (int i = 0; i < wait->lane_count; i++)
            is_busy |= ppi_pass(wait->lanes[i]);
        if (wait->is_over(wait->context))
            return true;
        was_busy |= is_busy;
        if (is_spinning && passes % PASSES_A_CLOCK_READ != 0 && tick == first->last_tick)
            continue;

        uint64_t now = ppi_now(first);
        tick = first->last_tick;
        if (deadline == 0)
            deadline = wait->timeout == PPI_NEVER ? PPI_NEVER : now + wait->timeout;
        if (now >= deadline)
            return false;
        if (was_busy)
            spin_until = now + SPIN;
        was_busy = false;
        is_spinning = wait->may_spin && now < spin_until;
        if (!is_spinning && !is_busy)
            try_to_sleep(wait, deadline);
    }
}

void ppi_block(pp_port *lane, ppi_condition is_over, void *context)
{
    if (is_over(context))
        return;
    const struct ppi_job *job = lane->job;
    const struct wait wait = {
        .lanes = lane->drives_all ? job->lanes : &lane,
        .lane_count = lane->drives_all ? job->lane_count : 1,
        .timeout = PPI_NEVER,
        .may_spin = !job->is_crowded,
        .is_over = is_over,
        .context = context,
    };
    run(&wait);
}

static bool take_wake(pp_port *lane)
{
    return atomic_load_explicit(&lane->woken, memory_order_relaxed) &&
           atomic_exchange(&lane->woken, false);
}

static bool has_news(void *context)
{
    pp_port *lane = context;
    return take_wake(lane) || lane->events > 0;
}

pp_status pp_wait(pp_port *port, int timeout_ms)
{
    pp_status status = ppi_require_may_block(port, "pp_wait");
    if (status != PP_OK)
        return status;
    if (timeout_ms < -1)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_wait: the timeout is %d; use -1 for none", timeout_ms);

    const struct wait wait = {
        .lanes = &port,
        .lane_count = 1,
        .timeout = timeout_ms < 0 ? PPI_NEVER : (uint64_t)timeout_ms * PPI_MILLISECOND,
        /* A program that idles in many short waits must not pay for a spin in each. */
        .may_spin = !port->job->is_crowded && !port->was_idle,
        .is_over = has_news,
        .context = port,
    };
    port->passes_to_tick = 0;
    port->was_idle = !run(&wait);
    if (port->was_idle)
        return ppi_fail(PP_ERR_TIMEOUT, "pp_wait: nothing happened within %d ms", timeout_ms);
    return PP_OK;
}

void pp_wake(pp_port *port)
{
    if (!port)
        return;
    /* The flag first: whoever drains the waiter's wake looks at the flag afterwards. */
    atomic_store(&port->woken, true);
    port->waiter->ops->wake(port->waiter);
}

int pp_fd(pp_port *port)
{
    if (port)
        return port->waiter->ops->fd(port);
    ppi_fail_null_port("pp_fd");
    return -1;
}

pp_status pp_arm(pp_port *port)
{
    pp_status status = ppi_require_may_block(port, "pp_arm");
    if (status != PP_OK)
        return status;
    ppi_flush_bursts(port);
    uint64_t deadline = PPI_NEVER;
    bool may_sleep = arm(port, &deadline);
    if (may_sleep)
        status = port->waiter->ops->arm(port, deadline);
    if (status == PP_OK && (!may_sleep || take_wake(port) || ppi_has_errands(port)))
        return ppi_fail(PP_AGAIN, "pp_arm: the lane has work; make progress, then arm it again");
    return status;
}
