/* The progress round. Its cost depends on the peers that have work, never on the job's size. */
#include "core/engine/progress.h"

#include "core/calls/pending.h"
#include "core/engine/peer_life_cycle.h"
#include "core/engine/receive.h"
#include "core/link/burst.h"
#include "core/link/routes/polling.h"
#include "core/link/routes/route.h"
#include "core/memory/signals.h"
#include "core/parcels/grant.h"
#include "core/state/threads/completion.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/postponed.h"
#include "core/state/threads/wait.h"
#include "core/state/threads/work_item.h"

enum { POLL_BATCH = 32, MAX_SKIPPED_ROUNDS = 7, IDLE_ROUNDS_PER_CHECK = 2048 };
/* With fewer clock reads than this in a tick, rounds are so slow that extra polls do not show. */
enum { FEW_READS = 128 };

/* A peer that is scheduled again meanwhile waits for the next call, so that a round always ends. */
static PPI_OUT_OF_LINE void progress_peers(struct ppi_list *peers)
{
    struct ppi_list due;
    ppi_list_init(&due);
    ppi_list_splice(&due, peers);
    for (struct ppi_list *node; (node = ppi_list_pop(&due));) {
        struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, work_node);
        ppi_peer_progress(peer);
        /* The end of a stall does not make a round busy, but another thread may be waiting for
         * it. */
        if (!ppi_is_listed(node))
            ppi_note_wakeup(peer->lane);
    }
}

static bool progress_peers_if_any(struct ppi_list *peers)
{
    if (PPI_LIKELY(ppi_list_is_empty(peers)))
        return false;
    progress_peers(peers);
    return true;
}

static PPI_OUT_OF_LINE void handle_completion(pp_port *lane, const struct ppi_rail *rail,
                                              const struct ppi_event *event)
{
    if (event->kind == PPI_EVENT_LANDED) {
        if (event->tag & PPI_STRIPE_TAG)
            ppi_grants_take_landed(lane, (uint32_t)event->tag, event->source);
        else
            ppi_signal_take(lane, rail, event->tag, event->source);
    } else {
        lane->operations--;
        event->operation->finish(event->operation, event->kind == PPI_EVENT_DONE);
    }
}

/* Only a round that runs callbacks counts an empty poll. The count tells such rounds that they have
 * seen all of a rail's events, and any other round may have postponed some. */
static PPI_IN_LINE bool poll_rail(pp_port *lane, struct ppi_rail *rail, bool runs_callbacks)
{
    struct ppi_event events[POLL_BATCH];
    const int count = rail->ops->poll(rail, events, POLL_BATCH);
    if (count == 0) {
        rail->empty_polls += runs_callbacks;
        return false;
    }
    const struct ppi_event *event = events;
    do {
        if (PPI_LIKELY(event->kind == PPI_EVENT_FRAME))
            (runs_callbacks ? ppi_receive : ppi_receive_any)(lane, event->frame, event->size,
                                                             event->source);
        else
            handle_completion(lane, rail, event);
    } while (++event < events + count);
    rail->ops->release(rail);
    return true;
}

static PPI_OUT_OF_LINE bool poll_idle_rail(pp_port *lane, struct ppi_rail *rail)
{
    return poll_rail(lane, rail, true);
}

/* Polls the next idle rail in turn, or all of them. A put or a get advances only while its target
 * polls, and gives the target no event, so a rail that seems idle may have work. */
static bool poll_idle_rails(pp_port *lane, bool wants_all)
{
    bool is_busy = false;
    if (wants_all || !lane->linked[lane->next_linked])
        lane->next_linked = 0;
    for (struct ppi_rail *rail; (rail = lane->linked[lane->next_linked]);) {
        lane->next_linked++;
        if (rail->carries_frames || rail->was_silent || ppi_rails_have(lane->polled, rail))
            continue;
        if (poll_idle_rail(lane, rail)) {
            ppi_poll_often(lane, rail);
            is_busy = true;
        }
        if (!wants_all)
            break;
    }
    return is_busy;
}

/*
 * The work that not every round does: postponed work, idle rails, link changes and timers.
 *
 * Asking for link changes costs system calls. So a round asks when `changes_due` is set, once a
 * tick of the coarse clock, and more often if the program has nothing else to do. Even reading that
 * clock costs half a round, so the more rounds a tick has had, the more rounds skip this function.
 */
static PPI_OUT_OF_LINE bool do_periodic_work(pp_port *lane)
{
    /* A round without callbacks clears `rounds_to_tick`, so this runs before the rails are polled.
     */
    bool is_busy = ppi_has_postponed(lane);
    if (PPI_UNLIKELY(is_busy))
        ppi_postponed_run(lane);
    uint64_t tick = lane->waiter->ops->tick();
    bool has_ticked = tick != lane->last_tick;
    lane->last_tick = tick;
    lane->reads_this_tick = has_ticked ? 0 : lane->reads_this_tick + 1;
    lane->rounds_to_tick = (unsigned)ppi_min(lane->reads_this_tick / 32, MAX_SKIPPED_ROUNDS);
    /* A program that starts to poll less often must not see a deadline several rounds late. */
    if (ppi_calls_have_deadline(lane))
        lane->rounds_to_tick = 0;
    lane->idle_rounds += 1 + lane->rounds_to_tick;
    if (has_ticked)
        ppi_poll_only_frames(lane);
    const bool wants_all = lane->changes_due || lane->reads_this_tick < FEW_READS;
    is_busy |= (wants_all || lane->rounds_to_tick > 0 ||
                lane->reads_this_tick % (1 + MAX_SKIPPED_ROUNDS) == 0) &&
               poll_idle_rails(lane, wants_all);
    if (!lane->changes_due && !has_ticked && lane->idle_rounds < IDLE_ROUNDS_PER_CHECK)
        return is_busy;
    lane->changes_due = false;
    lane->idle_rounds = 0;
    /* Timers run at the same pace, so that an idle round reads no clock for them. */
    if (lane->timers.count > 0)
        lane->timers_due = true;
    return ppi_routes_poll_changes(lane) || is_busy;
}

/* In a shared library, a thread-local's address takes a call to find. The empty asm keeps the
 * compiler from repeating that call for each use. */
static pp_port **find_running_lane(void)
{
    pp_port **running = &ppi_running_lane;
    __asm__("" : "+r"(running));
    return running;
}

static PPI_IN_LINE bool run_round(pp_port *lane, pp_port **running)
{
    assert(!*running && !ppi_is_polled(lane) && !ppi_is_postponing(lane));
    ppi_assert_locked(lane);
    *running = lane;
    atomic_store_explicit(&lane->is_polled, true, memory_order_relaxed);
    ppi_add_to_counter(&lane->rounds, 1);
    lane->events = 0;
    lane->burst++;

    /* Sending comes first, so that a burst does not wait for handlers. */
    bool is_busy = progress_peers_if_any(&lane->scheduled);
    /* This precedes polling, so that nothing delays the return to the program after a frame. */
    if (PPI_UNLIKELY(lane->changes_due || lane->rounds_to_tick-- == 0))
        is_busy |= do_periodic_work(lane);
    progress_peers_if_any(&lane->stalled);
    for (struct ppi_rail *const *rail = lane->polled; *rail; rail++)
        is_busy |= poll_rail(lane, *rail, true);
    /* Timers follow polling, so that a reply that has already arrived does not time out. */
    if (PPI_UNLIKELY(lane->timers_due)) {
        lane->timers_due = false;
        is_busy |= ppi_timers_run(&lane->timers, ppi_now(lane), false, lane);
    }
    if (PPI_UNLIKELY(ppi_has_work_items(lane))) {
        ppi_work_items_run(lane);
        is_busy = true;
    }
    if (PPI_UNLIKELY(!ppi_list_is_empty(&lane->completions))) {
        ppi_completions_run(lane);
        is_busy = true;
    }
    is_busy |= progress_peers_if_any(&lane->scheduled);

    if (is_busy) {
        lane->idle_rounds = 0;
        lane->burst++;
    }
    atomic_store_explicit(&lane->is_polled, false, memory_order_relaxed);
    *running = NULL;
    return is_busy;
}

static bool poll_link_changes(pp_port *lane)
{
    for (int i = 0; i < lane->job->rail_count; i++)
        lane->rails[i]->was_silent = false;
    return ppi_routes_poll_changes(lane);
}

static bool run_round_without_callbacks(pp_port *lane, bool polls_everything)
{
    ppi_assert_locked(lane);
    const int events = lane->events;
    ppi_running_lane = lane;
    ppi_postponing_begin(lane);
    lane->events = 0;
    lane->burst++;

    bool is_busy = progress_peers_if_any(&lane->scheduled);
    is_busy |= polls_everything && poll_link_changes(lane);
    progress_peers_if_any(&lane->stalled);
    for (struct ppi_rail *const *rail = polls_everything ? lane->linked : lane->polled; *rail;
         rail++)
        is_busy |= poll_rail(lane, *rail, false);
    is_busy |= ppi_timers_run(&lane->timers, ppi_now(lane), true, lane);
    ppi_work_items_run(lane);
    is_busy |= progress_peers_if_any(&lane->scheduled);

    ppi_postponing_end(lane, lane->events);
    lane->events = events;
    lane->changes_due |= polls_everything;
    lane->rounds_to_tick = 0;
    ppi_running_lane = NULL;
    return is_busy;
}

bool ppi_progress_without_callbacks(pp_port *lane)
{
    return run_round_without_callbacks(lane, true);
}

void ppi_poll_without_callbacks(pp_port *lane)
{
    run_round_without_callbacks(lane, false);
}

static PPI_OUT_OF_LINE bool run_shared_round(pp_port *lane, pp_port **running)
{
    if (ppi_is_polled(lane))
        return false;
    bool is_busy = run_round(lane, running);
    /* Another thread may have sent during a callback, and left the flush to this round. */
    if (!ppi_list_is_empty(&lane->scheduled))
        ppi_flush_bursts(lane);

    if (is_busy || lane->events > 0)
        ppi_note_wakeup(lane);
    if (lane->events > 0) {
        lane->all_events += (uint64_t)lane->events;
        ppi_note_events_seen(lane);
    }
    return is_busy;
}

bool ppi_progress_round(pp_port *lane)
{
    pp_port **running = find_running_lane();
    return PPI_UNLIKELY(lane->is_shared) ? run_shared_round(lane, running)
                                         : run_round(lane, running);
}

static PPI_OUT_OF_LINE int progress_shared(pp_port *lane, pp_port **running)
{
    if (!lane || !lane->reachable || *running || !ppi_lock_unless_polled(lane))
        return 0;
    int events = 0;
    if (ppi_is_polled(lane)) {
        /* This thread's burst need not wait for another thread's callback. */
        ppi_flush_bursts(lane);
    } else {
        run_shared_round(lane, running);
        events = lane->events;
    }
    ppi_unlock(lane);
    return events;
}

int pp_progress(pp_port *port)
{
    pp_port **running = find_running_lane();
    if (PPI_UNLIKELY(!port || !port->reachable_unshared || *running))
        return progress_shared(port, running);
    if (PPI_UNLIKELY(!ppi_biased_lock_enter_sole(&port->lock)))
        ppi_lock_slowly(port);
    run_round(port, running);
    const int events = port->events;
    ppi_biased_lock_leave(&port->lock.sole);
    return events;
}
