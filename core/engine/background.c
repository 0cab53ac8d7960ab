/* Decides when the background thread takes over a lane, and when it needs no timer.
 *
 * While the program uses a lane, the thread checks it once a period, and sends its open frames. If
 * the program has made no pass since the last check, the thread makes passes itself. With nothing
 * left to do it parks: it sleeps with no period, and has the program's next call set an alarm.
 * That call notices because the lock's bias is suspended, so the fast paths test nothing more. */
#include "core/engine/background.h"

#include "base/units.h"
#include "core/engine/pending.h"
#include "core/engine/progress.h"
#include "core/link/outbox.h"
#include "core/state/postponed.h"
#include "core/state/threads/lock.h"
#include "core/state/work_item.h"

#define PERIOD PPI_MILLISECOND
/* For a lane whose program is outside the library while a transfer is under way. */
#define SHORT_PERIOD (200 * PPI_MICROSECOND)

/* Flushing a thousand tcp peers takes longer than a period, and would leave no time for frames to
 * fill. So a program that keeps sending is left alone for a multiple of what the last flush took.
 */
enum { REST_FACTOR = 4 };
#define LONGEST_REST (50 * PPI_MILLISECOND)

enum { WANTS_ALARM = 1, WANTS_FLUSH = 2 };

/* A multiple of the period, so that one wake-up serves all lanes, and so that the ranks of a host
 * are interrupted at the same moment. */
static uint64_t next_check(uint64_t now)
{
    return (now + PERIOD + PERIOD / 4) / PERIOD * PERIOD;
}

static struct ppi_background_sleep sleep_until(uint64_t deadline)
{
    return (struct ppi_background_sleep){.deadline = deadline};
}

static void set_alarm(pp_port *lane, uint64_t time)
{
    lane->waiter->ops->set_alarm(lane->waiter, time);
}

static void rest_after_work(pp_port *lane, uint64_t began)
{
    const uint64_t now = ppi_now(lane);
    lane->background.rests_until = now + ppi_min(REST_FACTOR * (now - began), LONGEST_REST);
}

static void flush(pp_port *lane, uint64_t now)
{
    ppi_flush_bursts(lane);
    rest_after_work(lane, now);
}

/* ---- On the program's threads ---- */

void ppi_background_serve_requests(pp_port *lane)
{
    struct ppi_background *background = &lane->background;
    if (!atomic_load_explicit(&background->requests, memory_order_relaxed))
        return;
    const unsigned requests = atomic_exchange(&background->requests, 0);
    const uint64_t now = ppi_now(lane);
    if (requests & WANTS_ALARM) {
        set_alarm(lane, now + PERIOD);
        /* Between short sleeps, two system calls for each would cost more than the checks. */
        background->may_cancel_alarm = now - background->parked_at > PERIOD;
    }
    if (requests & WANTS_FLUSH && now >= background->rests_until)
        flush(lane, now);
}

static void park(pp_port *lane, uint64_t now)
{
    lane->background.parked_at = now;
    atomic_fetch_or(&lane->background.requests, WANTS_ALARM);
}

/* So a program that idles in a loop of pp_wait never wakes the thread. */
void ppi_background_note_sleep(pp_port *lane)
{
    if (!lane->background.may_cancel_alarm || ppi_is_polled(lane))
        return;
    lane->background.may_cancel_alarm = false;
    set_alarm(lane, PPI_NEVER);
    park(lane, ppi_now(lane));
}

void ppi_background_note_errand(pp_port *lane)
{
    if (atomic_load(&lane->background.requests) & WANTS_ALARM)
        set_alarm(lane, ppi_now(lane) + SHORT_PERIOD);
}

/* ---- On the background thread, with the lane's lock ---- */

/* A callback reads its parcel where the rail put it, so the rails cannot be polled meanwhile. */
static void send_during_callback(pp_port *lane)
{
    ppi_flush_bursts(lane);
    PPI_EACH (struct ppi_list, node, &lane->all_peers) {
        struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, lane_node);
        /* The peer's pp_flush may be waiting to hear of the very frame that is being handled. */
        peer->outbox.ack_due |= peer->receipt.expected != peer->receipt.acknowledged;
        ppi_outbox_transmit(peer);
        ppi_outbox_acknowledge(peer);
    }
}

static bool is_wanted(const pp_port *lane)
{
    return atomic_load_explicit(&lane->mutex.wanted, memory_order_relaxed) > 0;
}

static struct ppi_background_sleep take_over(pp_port *lane, uint64_t began)
{
    bool was_busy = false, is_busy;
    uint64_t now;
    do {
        is_busy = ppi_pass_without_callbacks(lane);
        was_busy |= is_busy;
        now = ppi_now(lane);
    } while (is_busy && !is_wanted(lane) && now < began + PERIOD);
    rest_after_work(lane, began);
    if (is_wanted(lane))
        return sleep_until(next_check(now));
    if (is_busy)
        return sleep_until(now); /* The other lanes come first. */
    /* Parcels that trickle in while the program computes must not each cost it a wake-up. */
    if (was_busy && !ppi_has_outgoing_transfers(lane))
        return sleep_until(next_check(now));

    /* Before the look at the errands, since their posters look at the requests afterwards. */
    park(lane, now);
    uint64_t deadline = PPI_NEVER;
    if (!ppi_arm_rails(lane, &deadline))
        return sleep_until(now);
    lane->background.watches_rails = true;
    return (struct ppi_background_sleep){deadline, .watches_rails = true};
}

static bool has_changed(uint64_t *seen, uint64_t value)
{
    const bool differs = *seen != value;
    *seen = value;
    return differs;
}

static struct ppi_background_sleep check(pp_port *lane, uint64_t now)
{
    struct ppi_background *background = &lane->background;
    const bool has_passed = has_changed(&background->passes_seen, lane->passes);
    const bool has_sent = has_changed(&background->parcels_seen, lane->counters[PPI_PARCELS_SENT]);
    const bool was_watching = background->watches_rails;
    background->watches_rails = background->may_cancel_alarm = false;
    atomic_store(&background->requests, 0);

    if (has_sent && now < background->rests_until)
        return sleep_until(next_check(now));
    const bool has_sleeper = lane->sleepers.taken && !ppi_is_polled(lane);
    if (has_passed && !has_sleeper) {
        flush(lane, now);
        return sleep_until(ppi_has_outgoing_transfers(lane) ? now + SHORT_PERIOD : next_check(now));
    }
    if (ppi_is_polled(lane) || has_sleeper) {
        if (ppi_is_polled(lane))
            send_during_callback(lane);
        park(lane, now);
        return sleep_until(PPI_NEVER);
    }
    /* What woke this thread has woken the program's event loop too, which should get there first.
     */
    if (was_watching && ppi_is_descriptor_armed(lane))
        return sleep_until(next_check(now));
    return take_over(lane, now);
}

static bool enter(pp_port *lane)
{
    if (!ppi_mutex_try_suspending(&lane->mutex, lane->waiter))
        return false;
    ppi_log_postpone_to(&lane->background.log_lines);
    return true;
}

static void leave(pp_port *lane, bool had_news)
{
    ppi_log_postpone_to(NULL);
    /* An event loop need not wake for frames that were sent. */
    if (!lane->sleepers.taken)
        lane->sleepers.have_news = had_news;
    if (lane->sleepers.unrung)
        ppi_sleepers_serve(lane);
    ppi_mutex_unlock_suspended(&lane->mutex);
}

struct ppi_background_sleep ppi_background_run(pp_port *lane)
{
    const uint64_t now = ppi_now(lane);
    /* A pass sends the open frames itself, so a program that polls is not disturbed at all. */
    if (ppi_is_polled(lane) && ppi_mutex_is_held_by_favour(&lane->mutex))
        return sleep_until(next_check(now));
    if (!enter(lane)) {
        atomic_fetch_or(&lane->background.requests, WANTS_FLUSH);
        return sleep_until(next_check(now));
    }
    const bool had_news = lane->sleepers.have_news;
    const struct ppi_background_sleep sleep = check(lane, now);
    leave(lane, had_news);
    return sleep;
}

void ppi_background_flush(pp_port *lane)
{
    if (!enter(lane))
        return;
    ppi_flush_bursts(lane);
    leave(lane, false);
}
