/* Spins, then sleeps: for the calls that block, for pp_wait, and for progress threads. */
#include "core/state/threads/wait.h"

#include <sched.h>

#include "base/units.h"
#include "core/state/threads/lock.h"
#include "core/state/trace/trace.h"

/* Long enough to outlast a peer's own wake-up, or two ranks would take turns to fall asleep. */
#define SPIN (200 * PPI_MICROSECOND)
enum { PASSES_A_CLOCK_READ = 32 };
/* How long a waiter stands back for another thread's burst: at first, and at most in one go. */
enum { SHORTEST_GAP = PPI_MICROSECOND, LONGEST_GAP = 32 * PPI_MICROSECOND };

struct wait {
    struct ppi_wait listed;
    pp_port *lane;
    pp_port *const *others; /* Driven too. They may include the lane. */
    int other_count;
    const bool *watches;
    uint64_t timeout;
    bool may_spin;
    bool runs_no_callback;
    ppi_condition is_over;
    void *context;
};

/* A thread with several lanes may be held up in another's callback, and one that runs no
 * callback leaves work undone. Nobody may count on either. */
static void count_spinner(const struct wait *wait, int more)
{
    if (wait->other_count == 0 && !wait->runs_no_callback)
        wait->lane->sleepers.spinners += more;
}

static void try_to_sleep(const struct wait *wait, uint64_t deadline)
{
    struct ppi_sleeper sleepers[PPI_MAX_LANES];
    if (!ppi_sleep_prepare(wait->lane, !wait->runs_no_callback, &sleepers[0], &deadline))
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
        may_sleep = ppi_sleep_prepare(other, true, &sleepers[count], &deadline);
        count += may_sleep;
        if (may_sleep)
            ppi_unlock_quietly(other);
        else
            ppi_unlock(other);
    }
    for (int i = 0; i < count; i++)
        sleepers[i].watches = wait->watches;
    if (may_sleep)
        wait->lane->waiter->ops->sleep(sleepers, count, deadline);

    while (--count > 0) {
        ppi_lock(sleepers[count].lane);
        ppi_sleep_finish(&sleepers[count]);
        ppi_unlock(sleepers[count].lane);
    }
    ppi_lock(wait->lane);
    ppi_sleep_finish(&sleepers[0]);
    count_spinner(wait, 1);
}

static uint64_t parcels_sent(const pp_port *lane)
{
    return atomic_load_explicit(&lane->counters[PPI_PARCELS_SENT], memory_order_relaxed);
}

/* Every pass ends a burst. So passes between another thread's sends would give each parcel a frame,
 * and on tcp a system call. */
static void let_burst_grow(pp_port *lane)
{
    uint64_t sent = parcels_sent(lane), time = ppi_now(lane);
    ppi_unlock(lane);
    for (uint64_t gap = SHORTEST_GAP; gap <= LONGEST_GAP; gap *= 2) {
        unsigned steps = 0;
        for (time += gap; ppi_now(lane) < time;)
            ppi_back_off(&steps);
        if (parcels_sent(lane) == sent)
            break;
        sent = parcels_sent(lane);
    }
    ppi_lock(lane);
}

/* The lane as a waiter last saw it, when it had an event or had stood back. */
struct mark {
    uint64_t sent;
    unsigned handovers;
};

static struct mark mark_of(const pp_port *lane)
{
    return (struct mark){parcels_sent(lane), lane->lock.handovers};
}

/* One parcel is no burst: its sender may be waiting for the answer. */
static void mind_bursts(pp_port *lane, struct mark *mark)
{
    const bool is_burst =
        parcels_sent(lane) - mark->sent > 1 && lane->lock.handovers != mark->handovers;
    if (is_burst)
        let_burst_grow(lane);
    if (is_burst || lane->events > 0)
        *mark = mark_of(lane);
}

static bool drive_along(pp_port *lane)
{
    if (ppi_is_polled(lane))
        return false;
    lane->is_secondary = true;
    const bool is_busy = lane->upcalls->progress(lane);
    lane->is_secondary = false;
    return is_busy;
}

/* Lets other threads at the lane, and meanwhile drives the other lanes. */
static PPI_OUT_OF_LINE bool step_aside(const struct wait *wait, struct mark *mark)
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
        ppi_lock_after_waiters(other);
        is_busy |= drive_along(other);
        ppi_unlock(other);
    }
    ppi_lock_after_waiters(lane);
    mind_bursts(lane, mark);
    return is_busy;
}

static bool pass_without_callbacks(pp_port *lane)
{
    const bool is_busy = !ppi_is_polled(lane) && lane->upcalls->progress_without_callbacks(lane);
    lane->sleepers.is_wakeup_due |= is_busy;
    return is_busy;
}

/* Returns false if the time ran out. The clock is not read unless the wait lasts. */
static bool drive(const struct wait *wait)
{
    pp_port *lane = wait->lane;
    uint64_t deadline = 0, spin_until = 0, tick = lane->last_tick;
    struct mark mark = mark_of(lane);
    bool was_busy = true, is_spinning = wait->may_spin && wait->timeout > 0;
    for (unsigned rounds = 1;; rounds++) {
        bool is_busy =
            (wait->other_count > 0 || (lane->is_shared && rounds > 1)) && step_aside(wait, &mark);
        is_busy |= PPI_UNLIKELY(wait->runs_no_callback) ? pass_without_callbacks(lane)
                                                        : lane->upcalls->progress(lane);
        if (wait->is_over(wait->context))
            return true;
        was_busy |= is_busy;
        if (is_spinning && rounds % PASSES_A_CLOCK_READ != 0 && tick == lane->last_tick)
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

static bool run(struct wait *wait)
{
    ppi_assert_locked(wait->lane);
    assert(!ppi_running_lane);
    struct ppi_wait **link = &wait->lane->waits;
    wait->listed.next = *link;
    *link = &wait->listed;
    count_spinner(wait, 1);
    bool is_over = drive(wait);
    count_spinner(wait, -1);
    while (*link != &wait->listed)
        link = &(*link)->next;
    *link = wait->listed.next;
    return is_over;
}

static struct wait endless(pp_port *lane, pp_port *const *lanes, int count, ppi_condition is_over,
                           void *context)
{
    return (struct wait){
        .lane = lane,
        .others = lanes,
        .other_count = count == 1 && lanes[0] == lane ? 0 : count,
        .timeout = PPI_NEVER,
        .may_spin = !lane->job->is_oversubscribed,
        .is_over = is_over,
        .context = context,
    };
}

void ppi_note_events_seen(pp_port *lane)
{
    struct ppi_thread_slot *slot = lane->is_shared ? ppi_biased_lock_slot(&lane->lock) : NULL;
    if (slot)
        slot->events_seen = lane->all_events;
}

static void block(struct wait wait, struct ppi_wait_reason cause)
{
    pp_port *lane = wait.lane;
    wait.listed.cause = cause;
    if (PPI_UNLIKELY(lane->trace))
        ppi_trace_wait(lane, cause.caller);
    run(&wait);
    if (PPI_UNLIKELY(lane->trace))
        ppi_trace_end(lane);
    ppi_note_events_seen(lane);
}

void ppi_block_on_all_lanes(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over,
                            void *context)
{
    if (!is_over(context))
        block(endless(lane, lane->job->lanes, lane->job->lane_count, is_over, context), cause);
}

void ppi_block(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over, void *context)
{
    if (lane->all_lanes_thread == ppi_this_thread())
        ppi_block_on_all_lanes(lane, cause, is_over, context);
    else if (!is_over(context))
        block(endless(lane, NULL, 0, is_over, context), cause);
}

void ppi_block_without_callbacks(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over,
                                 void *context)
{
    struct wait wait = endless(lane, NULL, 0, is_over, context);
    wait.runs_no_callback = true;
    if (!is_over(context))
        block(wait, cause);
}

bool ppi_wait_for(pp_port *lane, uint64_t timeout, bool may_spin, ppi_condition is_over,
                  void *context)
{
    return run(&(struct wait){
        .listed.cause.caller = "pp_wait",
        .lane = lane,
        .timeout = timeout,
        .may_spin = may_spin && !lane->job->is_oversubscribed,
        .is_over = is_over,
        .context = context,
    });
}

static bool must_stop(void *duty)
{
    return atomic_load(((const struct ppi_progress_assignment *)duty)->must_stop);
}

void ppi_run_progress_thread(const struct ppi_progress_assignment *duty)
{
    pp_port *lane = duty->lanes[0];
    struct wait wait = endless(lane, duty->lanes, duty->lane_count, must_stop, (void *)duty);
    wait.watches = duty->watches;
    ppi_lock(lane);
    run(&wait);
    ppi_unlock(lane);
}
