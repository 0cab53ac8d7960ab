/* Spins, then sleeps: for the calls that block, for pp_wait, and for a program's own event loop. */
#include "core/wait.h"

#include <sched.h>

#include "core/errand.h"
#include "core/error.h"
#include "core/lock.h"
#include "core/progress.h"
#include "core/units.h"

/* Long enough to outlast a peer's own wake-up, or two ranks would take turns to fall asleep. */
#define SPIN (200 * PPI_MICROSECOND)
enum { PASSES_A_CLOCK_READ = 32 };

struct wait {
    pp_port *lane;
    pp_port *const *others; /* Driven too. They may include the lane. */
    int other_count;
    uint64_t timeout;
    bool may_spin;
    ppi_condition is_over;
    void *context;
};

/* A thread with several lanes may be held up in another's callback, so nobody may count on it. */
static void count_spinner(const struct wait *wait, int more)
{
    if (wait->other_count == 0)
        wait->lane->sleepers.spinners += more;
}

static void try_to_sleep(const struct wait *wait, uint64_t deadline)
{
    struct ppi_berth berths[PPI_MAX_LANES];
    if (!ppi_lie_down(wait->lane, &berths[0], &deadline))
        return;
    count_spinner(wait, -1);
    ppi_unlock_quietly(wait->lane);

    int count = 1;
    bool may_sleep = true;
    for (int i = 0; i < wait->other_count && may_sleep; i++) {
        pp_port *other = wait->others[i];
        if (other == wait->lane)
            continue;
        ppi_lock(other);
        may_sleep = ppi_lie_down(other, &berths[count], &deadline);
        count += may_sleep;
        if (may_sleep)
            ppi_unlock_quietly(other);
        else
            ppi_unlock(other);
    }
    if (may_sleep)
        wait->lane->waiter->ops->sleep(berths, count, deadline);

    while (--count > 0) {
        ppi_lock(berths[count].lane);
        ppi_get_up(&berths[count]);
        ppi_unlock(berths[count].lane);
    }
    ppi_lock(wait->lane);
    ppi_get_up(&berths[0]);
    count_spinner(wait, 1);
}

/* Lets other threads at the lane, and meanwhile drives the other lanes. */
static PPI_OUT_OF_LINE bool step_aside(const struct wait *wait)
{
    pp_port *lane = wait->lane;
    const bool has_company = lane->sleepers.spinners > 1 || ppi_is_polled(lane);
    bool is_busy = false;
    ppi_unlock(lane);
    if (has_company)
        sched_yield();
    for (int i = 0; i < wait->other_count; i++) {
        pp_port *other = wait->others[i];
        if (other == lane)
            continue;
        ppi_lock_last(other);
        is_busy |= ppi_pass(other);
        ppi_unlock(other);
    }
    ppi_lock_last(lane);
    return is_busy;
}

/* Returns false if the time ran out. The clock is not read unless the wait lasts. */
static bool drive(const struct wait *wait)
{
    pp_port *lane = wait->lane;
    uint64_t deadline = 0, spin_until = 0, tick = lane->last_tick;
    bool was_busy = true, is_spinning = wait->may_spin && wait->timeout > 0;
    for (unsigned passes = 1;; passes++) {
        bool is_busy =
            (wait->other_count > 0 || (lane->is_shared && passes > 1)) && step_aside(wait);
        is_busy |= ppi_pass(lane);
        if (wait->is_over(wait->context))
            return true;
        was_busy |= is_busy;
        if (is_spinning && passes % PASSES_A_CLOCK_READ != 0 && tick == lane->last_tick)
            continue;

        uint64_t now = ppi_now(lane);
        tick = lane->last_tick;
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

static bool run(const struct wait *wait)
{
    count_spinner(wait, 1);
    bool is_over = drive(wait);
    count_spinner(wait, -1);
    return is_over;
}

void ppi_block_driving(pp_port *lane, pp_port *const *lanes, int count, ppi_condition is_over,
                       void *context)
{
    if (is_over(context))
        return;
    const struct wait wait = {
        .lane = lane,
        .others = lanes,
        .other_count = count == 1 && lanes[0] == lane ? 0 : count,
        .timeout = PPI_NEVER,
        .may_spin = !lane->job->is_crowded,
        .is_over = is_over,
        .context = context,
    };
    run(&wait);
    ppi_note_events_seen(lane);
}

void ppi_block(pp_port *lane, ppi_condition is_over, void *context)
{
    const struct ppi_job *job = lane->job;
    const int count = lane->driver_of_all == ppi_this_thread() ? job->lane_count : 0;
    ppi_block_driving(lane, job->lanes, count, is_over, context);
}

/* What a thread has been told of. A program tests a condition and then waits, so an event that
 * another thread handled in between must still end that wait. */
struct listener {
    pp_port *lane;
    uint64_t *events_seen; /* NULL unless the lane is shared. */
    uint64_t *wakes_seen;
};

static bool find_listener(pp_port *lane, struct listener *listener)
{
    *listener = (struct listener){lane, NULL, &lane->wakes_seen};
    if (!lane->is_shared)
        return true;
    struct ppi_seat *seat = ppi_mutex_seat(&lane->mutex);
    if (!seat)
        return false;
    listener->events_seen = &seat->events_seen;
    if (lane->job->is_multithreaded)
        listener->wakes_seen = &seat->wakes_seen;
    else if (!seat->has_listened)
        seat->events_seen = lane->all_events;
    seat->has_listened = true;
    return true;
}

static bool catch_up(uint64_t *seen, uint64_t total)
{
    bool was_behind = *seen != total;
    *seen = total;
    return was_behind;
}

static bool take_news(const struct listener *listener)
{
    const pp_port *lane = listener->lane;
    bool has_news = listener->events_seen && catch_up(listener->events_seen, lane->all_events);
    return catch_up(listener->wakes_seen, atomic_load(&lane->wakes)) || has_news;
}

static bool has_news(void *context)
{
    const struct listener *listener = context;
    return take_news(listener) || (!ppi_is_polled(listener->lane) && listener->lane->events > 0);
}

static pp_status wait_for_news(pp_port *lane, int timeout_ms)
{
    struct listener listener;
    if (!find_listener(lane, &listener))
        return ppi_out_of_memory("a thread's place at a lane");
    const struct wait wait = {
        .lane = lane,
        .timeout = timeout_ms < 0 ? PPI_NEVER : (uint64_t)timeout_ms * PPI_MILLISECOND,
        /* A program that idles in many short waits must not pay for a spin in each. */
        .may_spin = !lane->job->is_crowded && !lane->was_idle,
        .is_over = has_news,
        .context = &listener,
    };
    lane->passes_to_tick = 0;
    lane->was_idle = !run(&wait);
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
    ppi_lock_last(port);
    return ppi_unlock_with(port, wait_for_news(port, timeout_ms));
}

void pp_wake(pp_port *port)
{
    if (!port)
        return;
    /* The count first: whoever silences a bell looks at the count afterwards. */
    atomic_fetch_add(&port->wakes, 1);
    port->waiter->ops->wake(port->waiter, PPI_ALL_BELLS);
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

static pp_status arm_descriptor(pp_port *lane)
{
    struct listener listener;
    if (!find_listener(lane, &listener))
        return ppi_out_of_memory("a thread's place at a lane");
    ppi_flush_bursts(lane);
    uint64_t deadline = PPI_NEVER;
    bool may_sleep = ppi_lie_down_on_descriptor(lane, &deadline);
    pp_status status = may_sleep ? lane->waiter->ops->arm(lane, deadline) : PP_OK;
    if (status == PP_OK && (!may_sleep || ppi_has_errands(lane) || take_news(&listener)))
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
