/* Sets and cancels the background thread's alarm for a lane. */
#include "core/state/threads/background_alarm.h"

/* Flushing a thousand tcp peers takes longer than a period, and would leave no time for frames to
 * fill. So a program that keeps sending is left alone for a multiple of what the last flush took.
 */
enum { BACK_OFF_FACTOR = 4 };

static void set_alarm(pp_port *lane, uint64_t time)
{
    lane->waiter->ops->set_alarm(lane->waiter, time);
}

void ppi_background_back_off(pp_port *lane, uint64_t began)
{
    const uint64_t now = ppi_now(lane);
    lane->background.back_off_until =
        now + ppi_min(BACK_OFF_FACTOR * (now - began), PPI_MAX_BACK_OFF);
}

/* A period for each peer that a flush would send to. */
static uint64_t late_alarm_delay(pp_port *lane)
{
    uint64_t delay = 0;
    PPI_EACH (struct ppi_list, node, &lane->active)
        delay += PPI_BACKGROUND_PERIOD;
    return ppi_max(PPI_BACKGROUND_PERIOD, ppi_min(delay, PPI_MAX_BACK_OFF));
}

void ppi_background_serve_requests(pp_port *lane)
{
    struct ppi_background *background = &lane->background;
    if (!atomic_load_explicit(&background->requests, memory_order_relaxed))
        return;
    const unsigned requests = atomic_exchange(&background->requests, 0);
    const uint64_t now = ppi_now(lane);
    if (requests & PPI_WANTS_ALARM) {
        set_alarm(lane, now + PPI_BACKGROUND_PERIOD);
        /* Between short sleeps, two system calls for each sleep would cost more than the checks. */
        background->may_cancel_alarm = now - background->parked_at > PPI_BACKGROUND_PERIOD;
    }
    if (requests & PPI_WANTS_LATE_ALARM)
        set_alarm(lane, now + late_alarm_delay(lane));
    if (requests & PPI_WANTS_FLUSH && now >= background->back_off_until) {
        lane->upcalls->flush_bursts(lane);
        ppi_background_back_off(lane, now);
    }
}

void ppi_background_park(pp_port *lane, uint64_t now)
{
    ppi_assert_locked(lane);
    lane->background.parked_at = now;
    atomic_fetch_or(&lane->background.requests, PPI_WANTS_ALARM);
}

/* With the alarm canceled, a program that idles in a pp_wait loop never wakes the background
 * thread. */
void ppi_background_note_sleep(pp_port *lane)
{
    ppi_assert_locked(lane);
    if (!lane->background.may_cancel_alarm || ppi_is_polled(lane))
        return;
    lane->background.may_cancel_alarm = false;
    set_alarm(lane, PPI_NEVER);
    ppi_background_park(lane, ppi_now(lane));
}

void ppi_background_end_quiet(pp_port *lane)
{
    if (lane->background.is_quiet && atomic_exchange(&lane->background.is_quiet, false))
        set_alarm(lane, ppi_now(lane) + PPI_BACKGROUND_PERIOD);
}

void ppi_background_note_work_item(pp_port *lane)
{
    if (atomic_load(&lane->background.requests) & PPI_WANTS_ALARM)
        set_alarm(lane, ppi_now(lane) + PPI_BACKGROUND_SHORT_PERIOD);
    else
        ppi_background_end_quiet(lane);
}
