/* The spin-then-sleep loop behind the blocking calls, pp_wait and the progress threads. */
#include "core/state/threads/wait.h"

#include <sched.h>

#include "base/units.h"
#include "core/state/peer.h"
#include "core/state/threads/lock.h"
#include "core/state/trace/trace.h"

/* Long enough to outlast a peer's own wake-up, or two ranks would take turns falling asleep. */
#define SPIN_TIME (200 * PPI_MICROSECOND)
enum { ROUNDS_PER_CLOCK_READ = 32 };
/* A shorter yield has found no other thread to run. */
#define SHORTEST_HANDOVER (2 * PPI_MICROSECOND)
enum { MOST_IDLE_YIELDS = 16 };
/* The shortest and the longest pause in which a waiting thread lets another thread's burst grow. */
enum { MIN_PAUSE = PPI_MICROSECOND, MAX_PAUSE = 32 * PPI_MICROSECOND };

struct wait {
    struct ppi_wait entry;
    pp_port *lane;
    pp_port *const *others; /* The lanes that are polled too. They may include `lane`. */
    int other_count;
    const bool *watches;
    uint64_t timeout;
    bool may_spin;
    bool runs_no_callback;
    ppi_condition is_over;
    void *context;
};

/* A spinner promises to notice the lane's work with no wake-up. A thread with several lanes may be
 * held up in another lane's callback, and a thread that runs no callback leaves work undone, so
 * neither counts. */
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

/* Pauses while another thread keeps sending. Every round ends a burst, so rounds between that
 * thread's sends would give each parcel its own frame, and on tcp its own system call. */
static void let_burst_grow(pp_port *lane)
{
    uint64_t sent = ppi_parcels_sent(lane), time = ppi_now(lane);
    ppi_unlock(lane);
    for (uint64_t pause = MIN_PAUSE; pause <= MAX_PAUSE; pause *= 2) {
        unsigned steps = 0;
        for (time += pause; ppi_now(lane) < time;)
            ppi_back_off(&steps);
        if (ppi_parcels_sent(lane) == sent)
            break;
        sent = ppi_parcels_sent(lane);
    }
    ppi_lock(lane);
}

/* The lane's counts when the waiting thread last had an event or paused for a burst. */
struct snapshot {
    uint64_t sent;
    unsigned handovers;
};

static struct snapshot take_snapshot(const pp_port *lane)
{
    return (struct snapshot){ppi_parcels_sent(lane), lane->lock.handovers};
}

/* One parcel is not a burst, and its sender may be waiting for the answer. */
static void pause_for_burst(pp_port *lane, struct snapshot *snapshot)
{
    const bool is_burst =
        ppi_parcels_sent(lane) - snapshot->sent > 1 && lane->lock.handovers != snapshot->handovers;
    if (is_burst)
        let_burst_grow(lane);
    if (is_burst || lane->events > 0)
        *snapshot = take_snapshot(lane);
}

static bool progress_secondary(pp_port *lane)
{
    if (ppi_is_polled(lane))
        return false;
    lane->is_secondary = true;
    const bool is_busy = lane->upcalls->progress(lane);
    lane->is_secondary = false;
    return is_busy;
}

/* Releases the lane for other threads, and polls the other lanes meanwhile. */
static PPI_OUT_OF_LINE bool yield_lane(const struct wait *wait, struct snapshot *snapshot)
{
    pp_port *lane = wait->lane;
    const bool is_contended = lane->sleepers.spinners > 1 || ppi_is_polled(lane);
    bool is_busy = false;
    ppi_unlock(lane);
    if (is_contended)
        sched_yield();
    for (int i = 0; i < wait->other_count; i++) {
        pp_port *other = wait->others[i];
        if (other == lane)
            continue;
        ppi_lock_after_waiters(other);
        is_busy |= progress_secondary(other);
        ppi_unlock(other);
    }
    ppi_lock_after_waiters(lane);
    pause_for_burst(lane, snapshot);
    return is_busy;
}

static bool round_without_callbacks(pp_port *lane)
{
    const bool is_busy = !ppi_is_polled(lane) && lane->upcalls->progress_without_callbacks(lane);
    lane->sleepers.is_wakeup_due |= is_busy;
    return is_busy;
}

/* The awaited rank may be waiting for this processor. Handing it over costs far less than a sleep
 * and a wake-up. A lane that no other thread of the program uses stays locked, or else the
 * background thread would take it over during each long yield. */
static PPI_OUT_OF_LINE void yield_processor(pp_port *lane)
{
    if (lane->is_shared)
        ppi_unlock(lane);
    lane->waiter->ops->yield();
    if (lane->is_shared)
        ppi_lock_after_waiters(lane);
}

/* The scheduler may put two unbound ranks on one processor, and leaves them there for as long as
 * one of them sleeps. Each then answers only once the other has spun in vain. So a sleep that ends
 * soon after a spin makes the lane yield while it spins, which leaves both ranks runnable. */
static PPI_OUT_OF_LINE void sleep_after_spin(const struct wait *wait, uint64_t now,
                                             uint64_t deadline)
{
    pp_port *lane = wait->lane;
    try_to_sleep(wait, deadline);
    if (lane->waiter->ops->yield && ppi_now(lane) - now < 2 * SPIN_TIME)
        lane->yields_left = MOST_IDLE_YIELDS;
}

/* The lane stops yielding once the ranks are apart, or if a yield has lost it the processor to a
 * thread that computes. */
static PPI_OUT_OF_LINE void yield_if_it_pays(pp_port *lane, uint64_t now)
{
    yield_processor(lane);
    const uint64_t time = ppi_now(lane) - now;
    if (time > 2 * SPIN_TIME)
        lane->yields_left = 0;
    else if (time >= SHORTEST_HANDOVER)
        lane->yields_left = MOST_IDLE_YIELDS;
    else if (lane->yields_left > 0)
        lane->yields_left--;
}

/* Returns false on a timeout. A wait that ends quickly never reads the clock. */
static bool spin_then_sleep(const struct wait *wait)
{
    pp_port *lane = wait->lane;
    uint64_t deadline = 0, spin_until = 0, tick = lane->last_tick;
    struct snapshot snapshot = take_snapshot(lane);
    const bool is_oversubscribed = lane->job->is_oversubscribed;
    bool was_busy = true, is_spinning = wait->may_spin && wait->timeout > 0;
    for (unsigned rounds = 1;; rounds++) {
        bool is_busy = (wait->other_count > 0 || (lane->is_shared && rounds > 1)) &&
                       yield_lane(wait, &snapshot);
        is_busy |= PPI_UNLIKELY(wait->runs_no_callback) ? round_without_callbacks(lane)
                                                        : lane->upcalls->progress(lane);
        if (wait->is_over(wait->context))
            return true;
        was_busy |= is_busy;
        if (is_spinning && rounds % ROUNDS_PER_CLOCK_READ != 0 && tick == lane->last_tick &&
            !is_oversubscribed && !lane->yields_left)
            continue;

        uint64_t now = ppi_now(lane);
        tick = lane->last_tick;
        if (deadline == 0)
            deadline = wait->timeout == PPI_NEVER ? PPI_NEVER : now + wait->timeout;
        if (now >= deadline)
            return false;
        if (was_busy)
            spin_until = now + SPIN_TIME;
        was_busy = false;
        const bool has_spun = is_spinning;
        is_spinning = wait->may_spin && now < spin_until;
        if (is_busy)
            continue;
        if (!is_spinning && has_spun)
            sleep_after_spin(wait, now, deadline);
        else if (!is_spinning)
            try_to_sleep(wait, deadline);
        else if (is_oversubscribed)
            yield_processor(lane);
        else if (lane->yields_left)
            yield_if_it_pays(lane, now);
    }
}

static bool run(struct wait *wait)
{
    ppi_assert_locked(wait->lane);
    assert(!ppi_running_lane);
    struct ppi_wait **link = &wait->lane->waits;
    wait->entry.next = *link;
    *link = &wait->entry;
    count_spinner(wait, 1);
    bool is_over = spin_then_sleep(wait);
    count_spinner(wait, -1);
    while (*link != &wait->entry)
        link = &(*link)->next;
    *link = wait->entry.next;
    return is_over;
}

static struct wait untimed_wait(pp_port *lane, pp_port *const *lanes, int count,
                                ppi_condition is_over, void *context)
{
    return (struct wait){
        .lane = lane,
        .others = lanes,
        .other_count = count == 1 && lanes[0] == lane ? 0 : count,
        .timeout = PPI_NEVER,
        .may_spin = !lane->job->is_oversubscribed || lane->waiter->ops->yield,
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
    wait.entry.cause = cause;
    if (PPI_UNLIKELY(lane->trace))
        ppi_trace_slice(lane, (struct ppi_slice){"wait", .name = cause.caller});
    ppi_peer_hold(cause.peer);
    run(&wait);
    ppi_peer_drop(cause.peer);
    if (PPI_UNLIKELY(lane->trace))
        ppi_trace_end(lane);
    ppi_note_events_seen(lane);
}

void ppi_block_on_all_lanes(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over,
                            void *context)
{
    if (!is_over(context))
        block(untimed_wait(lane, lane->job->lanes, lane->job->lane_count, is_over, context), cause);
}

void ppi_block(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over, void *context)
{
    if (lane->all_lanes_thread == ppi_this_thread())
        ppi_block_on_all_lanes(lane, cause, is_over, context);
    else if (!is_over(context))
        block(untimed_wait(lane, NULL, 0, is_over, context), cause);
}

void ppi_block_without_callbacks(pp_port *lane, struct ppi_wait_reason cause, ppi_condition is_over,
                                 void *context)
{
    struct wait wait = untimed_wait(lane, NULL, 0, is_over, context);
    wait.runs_no_callback = true;
    if (!is_over(context))
        block(wait, cause);
}

bool ppi_wait_for(pp_port *lane, uint64_t timeout, bool may_spin, ppi_condition is_over,
                  void *context)
{
    struct wait wait = untimed_wait(lane, NULL, 0, is_over, context);
    wait.entry.cause.caller = "pp_wait";
    wait.timeout = timeout;
    wait.may_spin &= may_spin;
    return run(&wait);
}

static bool must_stop(void *assignment)
{
    return atomic_load(((const struct ppi_progress_assignment *)assignment)->must_stop);
}

void ppi_run_progress_thread(const struct ppi_progress_assignment *assignment)
{
    pp_port *lane = assignment->lanes[0];
    struct wait wait = untimed_wait(lane, assignment->lanes, assignment->lane_count, must_stop,
                                    (void *)assignment);
    wait.watches = assignment->watches;
    ppi_lock(lane);
    run(&wait);
    ppi_unlock(lane);
}
