/*
 * Decides when the background thread takes over a lane, and when that thread needs no timer.
 *
 * While the program uses a lane, the thread checks the lane once a period, and sends its open
 * frames, in which small parcels are being coalesced. If the program has made no progress round
 * since the last check, the thread makes rounds itself. With nothing left to do the thread parks:
 * it stops the periodic checks, and asks the program's next call to set an alarm that restarts
 * them. The thread has suspended the bias of the lane's lock, so that call takes the lock's slow
 * path and finds the request there. The fast paths thus need no extra test.
 */
#include "core/engine/background.h"

#include "base/units.h"
#include "core/engine/progress.h"
#include "core/engine/work_left.h"
#include "core/link/burst.h"
#include "core/link/outbox.h"
#include "core/state/threads/background_alarm.h"
#include "core/state/threads/postponed.h"
#include "core/state/threads/sleep.h"
#include "core/state/threads/work_item.h"

/* Each check costs a polling program a few percent of a period. So a quiet lane, which has nothing
 * unsent, is checked this many times less often, until ppi_background_end_quiet sets the alarm. */
enum { QUIET_FACTOR = 4 };

/* The result is a multiple of the period, so that one wake-up serves all lanes, and so that the
 * ranks of a host are interrupted at the same moment. */
static uint64_t next_check(const pp_port *lane, uint64_t now)
{
    const uint64_t period = PPI_BACKGROUND_PERIOD * (lane->background.is_quiet ? QUIET_FACTOR : 1);
    return (now + period + period / 4) / period * period;
}

static struct ppi_background_sleep sleep_until(uint64_t deadline)
{
    return (struct ppi_background_sleep){.deadline = deadline};
}

/* A callback reads its parcel where the rail put it, so the rails cannot be polled meanwhile. */
static void send_during_callback(pp_port *lane)
{
    ppi_flush_bursts(lane);
    PPI_EACH_PEER (peer, lane) {
        /* The peer's pp_flush may be waiting for the ack of the frame that is being handled. */
        ppi_credits_ack_all(&peer->credits);
        ppi_outbox_transmit(peer);
        ppi_outbox_acknowledge(peer);
    }
}

static bool is_sending(pp_port *lane)
{
    return ppi_lane_has_work(lane, PPI_POSTED_OPERATIONS, PPI_OUTGOING);
}

static bool is_wanted(const pp_port *lane)
{
    return atomic_load_explicit(&lane->lock.wanted, memory_order_relaxed) > 0;
}

static struct ppi_background_sleep take_over(pp_port *lane, uint64_t began)
{
    bool was_busy = false, is_busy;
    uint64_t now;
    do {
        is_busy = ppi_progress_without_callbacks(lane);
        was_busy |= is_busy;
        now = ppi_now(lane);
    } while (is_busy && !is_wanted(lane) && now < began + PPI_BACKGROUND_PERIOD);
    ppi_background_back_off(lane, began);
    if (is_wanted(lane))
        return sleep_until(next_check(lane, now));
    if (is_busy)
        return sleep_until(now); /* Serve the other lanes first. */
    /* Parcels that trickle in while the program computes must not each cost it a wake-up. */
    if (was_busy && !is_sending(lane))
        return sleep_until(next_check(lane, now));

    /* Park before ppi_arm_rails checks for work items. A thread that posts an item queues it and
     * then reads `requests`, so at least one of the two threads sees the other. */
    ppi_background_park(lane, now);
    uint64_t deadline = PPI_NEVER;
    if (!ppi_arm_rails(lane, &deadline))
        return sleep_until(now);
    lane->background.watches_rails = true;
    return (struct ppi_background_sleep){deadline, .watches_rails = true};
}

static struct ppi_background_sleep check(pp_port *lane, uint64_t now)
{
    struct ppi_background *background = &lane->background;
    const bool has_polled = ppi_update_seen(&background->rounds_seen, lane->rounds);
    const bool has_sent = ppi_update_seen(&background->parcels_seen, ppi_parcels_sent(lane));
    const bool was_watching = background->watches_rails;
    background->watches_rails = background->may_cancel_alarm = false;
    background->is_quiet = false;
    atomic_store(&background->requests, 0);

    if (has_sent && now < background->back_off_until)
        return sleep_until(next_check(lane, now));
    const bool has_sleeper = ppi_has_sleeping_thread(lane) && !ppi_is_polled(lane);
    if (has_polled && !has_sleeper) {
        /* A peer stays listed until a check finds its work done, so an empty list means that the
         * program has begun no transfer for a whole period. */
        background->is_quiet = ppi_list_is_empty(&lane->active) && lane->operations == 0;
        /* Whoever posted a work item before the store above did not set the alarm. */
        if (ppi_has_work_items(lane))
            background->is_quiet = false;
        ppi_flush_bursts(lane);
        ppi_background_back_off(lane, now);
        return sleep_until(is_sending(lane) ? now + PPI_BACKGROUND_SHORT_PERIOD
                                            : next_check(lane, now));
    }
    if (ppi_is_polled(lane) || has_sleeper) {
        if (ppi_is_polled(lane))
            send_during_callback(lane);
        ppi_background_park(lane, now);
        return sleep_until(PPI_NEVER);
    }
    /* The event that woke this thread has woken the program's event loop too. Let the loop go
     * first. */
    if (was_watching && ppi_is_descriptor_armed(lane))
        return sleep_until(next_check(lane, now));
    return take_over(lane, now);
}

static bool try_lock(pp_port *lane)
{
    if (!ppi_biased_lock_try_suspending(&lane->lock, lane->waiter))
        return false;
    ppi_postpone_log(lane);
    return true;
}

/* `was_wakeup_due` is the value that ppi_is_wakeup_due had when the lock was taken. */
static void unlock(pp_port *lane, bool was_wakeup_due)
{
    ppi_log_postpone_to(NULL);
    ppi_rearm_or_wake_in_background(lane, was_wakeup_due);
    ppi_biased_lock_release_suspended(&lane->lock);
}

/* Where ranks outnumber cores, the lock's holder has probably been preempted if the lane has had no
 * round and no parcel since the last check. Returns for how long that is known, or 0. */
static uint64_t time_preempted(pp_port *lane, uint64_t now)
{
    struct ppi_background *background = &lane->background;
    if (!lane->job->is_oversubscribed)
        return 0;
    if (ppi_update_seen(&background->activity_seen, lane->rounds + ppi_parcels_sent(lane)))
        background->activity_time = now;
    return now - background->activity_time;
}

/* Leaves a request for the lock's holder. One that was preempted is not asked for a flush: it would
 * spend each of its time slices on sending frames that it had no time to fill. Checks would only
 * take the processor from other ranks, so they get rarer. Its next call sets the alarm. */
static struct ppi_background_sleep ask_holder(pp_port *lane, uint64_t now, uint64_t preempted)
{
    if (preempted > 0)
        atomic_store(&lane->background.requests, PPI_WANTS_LATE_ALARM);
    else
        atomic_fetch_or(&lane->background.requests, PPI_WANTS_FLUSH);
    return sleep_until(next_check(lane, now + ppi_min(2 * preempted, PPI_MAX_BACK_OFF)));
}

struct ppi_background_sleep ppi_background_run(pp_port *lane)
{
    const uint64_t now = ppi_now(lane), preempted = time_preempted(lane, now);
    /* A round sends the open frames itself, so a program that polls is not disturbed at all. */
    if (preempted == 0 && ppi_is_polled(lane) && ppi_biased_lock_is_held_by_bias(&lane->lock))
        return sleep_until(next_check(lane, now));
    if (!try_lock(lane))
        return ask_holder(lane, now, preempted);
    lane->background.activity_time = now;
    const bool was_wakeup_due = ppi_is_wakeup_due(lane);
    const struct ppi_background_sleep sleep = check(lane, now);
    unlock(lane, was_wakeup_due);
    return sleep;
}

void ppi_background_flush(pp_port *lane)
{
    if (!try_lock(lane))
        return;
    ppi_flush_bursts(lane);
    unlock(lane, false);
}
