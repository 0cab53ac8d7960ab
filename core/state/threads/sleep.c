/*
 * Prevents lost wake-ups, for any number of threads that sleep on one lane.
 *
 * Each sleeper has its own wake-up descriptor, so no sleeper can consume another's wake-up. A
 * thread that uses the lane meanwhile disarms the rails, and so arms them again when it leaves. It
 * wakes the sleepers only if something happened, or two idle threads would keep each other awake.
 */
#include "core/state/threads/sleep.h"

#include "base/units.h"
#include "core/state/peer.h"
#include "core/state/threads/background_alarm.h"
#include "core/state/threads/postponed.h"
#include "core/state/threads/work_item.h"

/* How often a sleeper polls if no wake-up descriptor is left for it. */
#define POLL_INTERVAL PPI_MILLISECOND

bool ppi_arm_rails(pp_port *lane, uint64_t *deadline)
{
    ppi_assert_locked(lane);
    /* Whatever ends or prevents the sleep may be a change in a link's state. */
    lane->changes_due = true;
    if (!ppi_list_is_empty(&lane->scheduled) || ppi_has_work_items(lane))
        return false;
    for (int i = 0; i < lane->job->rail_count; i++) {
        struct ppi_rail *rail = lane->rails[i];
        if (!rail->ops->arm(rail))
            return false;
        if (rail->deadline != 0)
            *deadline = ppi_min(*deadline, rail->deadline);
    }
    PPI_EACH_BY (struct ppi_peer, peer, &lane->stalled, work_node)
        *deadline = ppi_min(*deadline, peer->wake_at);
    *deadline = ppi_min(*deadline, ppi_timers_next(&lane->timers));
    return true;
}

/* ppi_arm_rails for a thread of the program, which also has callbacks to run. */
static bool arm(pp_port *lane, uint64_t *deadline)
{
    lane->changes_due = true;
    return ppi_list_is_empty(&lane->completions) && !ppi_has_postponed(lane) &&
           ppi_arm_rails(lane, deadline);
}

static void wake_sleepers(pp_port *lane)
{
    struct ppi_sleepers *sleepers = &lane->sleepers;
    if (sleepers->unwoken)
        lane->waiter->ops->wake(lane->waiter, sleepers->unwoken);
    sleepers->unwoken = 0;
    sleepers->is_wakeup_due = false;
}

void ppi_rearm_or_wake(pp_port *lane)
{
    ppi_assert_locked(lane);
    const struct ppi_sleepers *sleepers = &lane->sleepers;
    /* A thread that polls or spins calls this function itself when it stops. */
    if (ppi_is_polled(lane) || (sleepers->spinners > 0 && !sleepers->is_wakeup_due))
        return;
    uint64_t deadline = PPI_NEVER;
    if (sleepers->is_wakeup_due || !arm(lane, &deadline) || deadline < sleepers->latest_alarm)
        wake_sleepers(lane);
}

static bool add_sleeper(pp_port *lane, bool runs_callbacks, uint64_t wake_fd, uint64_t *deadline)
{
    ppi_assert_locked(lane);
    struct ppi_sleepers *sleepers = &lane->sleepers;
    uint64_t alarm = PPI_NEVER;
    sleepers->unwoken &= ~wake_fd;
    if (ppi_is_polled(lane)) {
        /* The rails cannot be armed in the middle of a round. The round's end wakes this
         * sleeper. */
        sleepers->is_wakeup_due = true;
    } else {
        if (sleepers->is_wakeup_due)
            wake_sleepers(lane);
        if (!(runs_callbacks ? arm(lane, &alarm) : ppi_arm_rails(lane, &alarm)))
            return false;
    }
    sleepers->latest_alarm = sleepers->unwoken ? ppi_max(sleepers->latest_alarm, alarm) : alarm;
    sleepers->unwoken |= wake_fd;
    *deadline = ppi_min(*deadline, alarm);
    return true;
}

static uint64_t mask_of(int wake_fd)
{
    return wake_fd == PPI_NO_WAKE_FD ? 0 : UINT64_C(1) << wake_fd;
}

bool ppi_sleep_prepare(pp_port *lane, bool runs_callbacks, struct ppi_sleeper *sleeper,
                       uint64_t *deadline)
{
    struct ppi_sleepers *sleepers = &lane->sleepers;
    int wake_fd = __builtin_ctzll(~sleepers->taken);
    if (wake_fd > sleepers->last_wake_fd) {
        if (wake_fd != PPI_EVENT_LOOP_WAKE_FD &&
            lane->waiter->ops->add_wake_fd(lane->waiter, wake_fd)) {
            /* A pp_wake may just have missed the new descriptor, so the thread must check again. */
            sleepers->last_wake_fd = wake_fd;
            return false;
        }
        wake_fd = PPI_NO_WAKE_FD;
        *deadline = ppi_min(*deadline, ppi_now(lane) + POLL_INTERVAL);
    }
    if (!add_sleeper(lane, runs_callbacks, mask_of(wake_fd), deadline))
        return false;
    sleepers->taken |= mask_of(wake_fd);
    *sleeper = (struct ppi_sleeper){lane, wake_fd, .ignores_rails = ppi_is_polled(lane)};
    ppi_background_note_sleep(lane);
    return true;
}

void ppi_sleep_finish(const struct ppi_sleeper *sleeper)
{
    pp_port *lane = sleeper->lane;
    ppi_assert_locked(lane);
    lane->sleepers.taken &= ~mask_of(sleeper->wake_fd);
    lane->sleepers.unwoken &= ~mask_of(sleeper->wake_fd);
    lane->changes_due = true;
    for (uint64_t silent = sleeper->silent; silent; silent &= silent - 1) {
        struct ppi_rail *rail = lane->rails[__builtin_ctzll(silent)];
        rail->was_silent = rail->deadline == 0;
    }
    ppi_background_serve_requests(lane);
}

bool ppi_event_loop_prepare(pp_port *lane, uint64_t *deadline)
{
    return add_sleeper(lane, true, mask_of(PPI_EVENT_LOOP_WAKE_FD), deadline);
}
