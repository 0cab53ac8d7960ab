/* A lane's table of pending calls. A call ends with a reply, a refusal, a timeout, a cancellation
 * or the loss of its peer. */
#include "core/calls/pending.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "core/link/peer_loss.h"
#include "core/parcels/receive/fetch.h"
#include "core/state/threads/lock.h"
#include "core/state/trace/trace.h"

static_assert(PPI_MAX_LANES <= 1 << (PPI_CALL_GENERATION_SHIFT - PPI_CALL_INDEX_BITS),
              "an id has a lane");

/* Reading the exact clock would take a third of a small call's time. So a long timeout starts at
 * the coarse clock, plus the most that this clock lags: two ticks of the slowest kernel. */
enum { LONG_TIMEOUT_MS = 1000, MOST_LAG = 20 * PPI_MILLISECOND };

void ppi_call_set_deadline(struct ppi_call *call)
{
    pp_port *lane = call->peer->lane;
    const uint64_t start =
        call->timeout_ms >= LONG_TIMEOUT_MS ? lane->waiter->ops->tick() + MOST_LAG : ppi_now(lane);
    ppi_timer_set(&lane->timers, &call->deadline,
                  start + (uint64_t)call->timeout_ms * PPI_MILLISECOND);
    lane->calls.with_deadline++;
    lane->rounds_to_tick = 0;
}

/* Once a call is no longer pending, ppi_call_find misses it, so it cannot end twice. */
static inline void remove_pending(pp_port *lane, struct ppi_call *call)
{
    assert(ppi_is_listed(&call->node));
    ppi_list_remove(&call->node);
    if (call->timeout_ms >= 0 || call->ending != PP_OK) {
        ppi_timer_cancel(&lane->timers, &call->deadline);
        lane->calls.with_deadline -= call->timeout_ms >= 0;
    }
}

/* Recycles the call and runs its `on_reply`. `reply` must be `lane->handling`. */
static inline void finish(pp_port *lane, struct ppi_call *call, pp_parcel *reply)
{
    assert(lane->handling == reply);
    ppi_call_recycle(lane, call);
    reply->action = call->action;
    lane->events++;
    const pp_handler on_reply = call->on_reply;
    void *const user = call->user;
    ppi_begin_callback(lane);
    on_reply(lane, reply, user);
    ppi_end_callback(lane);
}

static const char *name_of(const struct ppi_call *call)
{
    return call->peer->lane->job->actions.by_id[call->action]->name;
}

#define set_call_error(call, format, ...)                                 \
    ppi_set_error("the call of '%.200s' on %s %d " format, name_of(call), \
                  ppi_peer_noun((call)->peer), (call)->peer->rank, __VA_ARGS__)

/* Words the statuses that a refusal may carry. Returns NULL for any other status. */
static const char *reason_for(pp_status status)
{
    switch (status) {
    case PP_ERR_REFUSED:
        return "its placer declined it, or it was dropped without a reply";
    case PP_ERR_LIMIT:
        return "it is over max_parcel_size; raise that setting";
    case PP_ERR_MEMORY:
        return "there was no memory for it";
    default:
        return NULL;
    }
}

static void trace_on_reply(const struct ppi_call *call, pp_status status, uint64_t bytes)
{
    const struct ppi_peer *peer = call->peer;
    const bool was_answered = status == PP_OK || reason_for(status);
    ppi_trace_slice(peer->lane,
                    (struct ppi_slice){
                        "handler", "on_reply ", name_of(call),
                        .flow = was_answered ? ppi_trace_call_flow(peer, false, true, call->id) : 0,
                        .peer = peer->rank, bytes, status});
}

/* Ends a call that is no longer pending. The thread's error message is already set. */
static void fail(pp_port *lane, struct ppi_call *call, pp_status status)
{
    pp_parcel failure = {.status = status, .source = call->peer->rank, .context = call->context};
    call->placed = call->context = NULL;
    call->ending = PP_OK;
    lane->handling = &failure;
    lane->handling_peer = call->peer;
    ppi_count(lane, PPI_CALLS_TIMED_OUT, status == PP_ERR_TIMEOUT);
    ppi_count(lane, PPI_CALLS_REFUSED, status == PP_ERR_REFUSED);
    if (lane->trace)
        trace_on_reply(call, status, 0);
    finish(lane, call, &failure);
    if (lane->trace)
        ppi_trace_end(lane);
    lane->handling = NULL;
}

static struct ppi_call *take_pending(pp_port *lane, int rank, pp_call_id id)
{
    struct ppi_call *call = ppi_call_find(lane, id);
    if (!call || call->peer->rank != rank || call->placed)
        return NULL;
    remove_pending(lane, call);
    return call;
}

static void explain_end(const struct ppi_call *call, pp_status status)
{
    if (status == PP_ERR_TIMEOUT)
        set_call_error(call, "had no reply within %d ms; its handler may still run",
                       call->timeout_ms);
    else
        set_call_error(call, "was canceled%s",
                       call->peer->lane->job->phase == PPI_CLOSING ? ", as the port closes" : "");
}

static PPI_OUT_OF_LINE void take_placed(pp_port *lane, struct ppi_call *call, pp_parcel *reply)
{
    /* A second reply to one call must not end the call while the first is being written. */
    if (reply != &call->placed->parcel) {
        ppi_peer_lose(call->peer, PP_ERR_PROVIDER, "it answered one call twice");
        return;
    }
    remove_pending(lane, call);
    if (call->ending != PP_OK)
        explain_end(call, reply->status = call->ending);
    call->placed = call->context = NULL;
    call->ending = PP_OK;
    finish(lane, call, reply);
}

void ppi_call_on_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    (void)user;
    struct ppi_call *call = ppi_call_find(lane, lane->handling_call);
    lane->handling_call = 0;
    if (!call || call->peer->rank != reply->source)
        return;
    if (PPI_UNLIKELY(call->placed)) {
        take_placed(lane, call, (pp_parcel *)reply);
        return;
    }
    remove_pending(lane, call);
    finish(lane, call, (pp_parcel *)reply);
}

void ppi_call_on_traced_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    const struct ppi_call *call = ppi_call_find(lane, lane->handling_call);
    if (call)
        trace_on_reply(call, PP_OK, ppi_payload_size(reply));
    ppi_call_on_reply(lane, reply, user);
    if (call)
        ppi_trace_end(lane);
}

bool ppi_call_is_pending(const pp_port *lane, pp_call_id id)
{
    const struct ppi_call *call = ppi_call_find(lane, id);
    return call && call->ending == PP_OK;
}

bool ppi_call_take_refusal(struct ppi_peer *peer, const struct ppi_control *refusal,
                           const char *why)
{
    pp_status status = (pp_status)refusal->status;
    if (!reason_for(status))
        return false;

    struct ppi_call *call = take_pending(peer->lane, peer->rank, refusal->call);
    if (call) {
        if (refusal->size > 0)
            set_call_error(call, "was refused there: %.*s", (int)refusal->size, why);
        else
            set_call_error(call, "was refused there: %s", reason_for(status));
        fail(peer->lane, call, status);
    }
    ppi_peer_count_handled(peer);
    return true;
}

void ppi_call_miss_reply(struct ppi_peer *peer, pp_call_id id, pp_status status)
{
    /* A status that has no reason means that the peer is lost, and then ppi_calls_fail_lost ends
     * all of its calls. */
    struct ppi_call *call = reason_for(status) ? take_pending(peer->lane, peer->rank, id) : NULL;
    if (call) {
        set_call_error(call, "had a reply that this rank could not take: %s", reason_for(status));
        fail(peer->lane, call, status);
    }
}

/* ---- Ending a call early ---- */

/* How long the writes of a reply that is no longer wanted get to land, before their links are
 * closed. */
#define LANDING_GRACE (100 * PPI_MILLISECOND)

static void note_ending(const pp_port *lane, struct ppi_call *call, pp_status status)
{
    if (call->ending != PP_OK)
        return;
    call->ending = status;
    call->ending_since = ppi_now(lane);
}

/* Returns whether the call may end now. Otherwise its timer tries again. */
static bool release_placed(pp_port *lane, struct ppi_call *call, pp_status status)
{
    if (!call->placed)
        return true;
    const uint64_t now = ppi_now(lane);
    note_ending(lane, call, status);
    ppi_peer_schedule(call->peer);
    if (ppi_fetch_unplace(call->placed, now >= call->ending_since + LANDING_GRACE))
        return true;
    ppi_timer_set(&lane->timers, &call->deadline, now + PPI_MILLISECOND);
    return false;
}

static void end_early(pp_port *lane, struct ppi_call *call, pp_status status)
{
    if (!release_placed(lane, call, status))
        return;
    status = call->ending != PP_OK ? call->ending : status;
    remove_pending(lane, call);
    explain_end(call, status);
    fail(lane, call, status);
}

void ppi_calls_fail_lost(struct ppi_peer *peer)
{
    /* A callback may cancel any call, so the search starts anew each time. A call with a placed
     * reply is ended by that reply, which has failed too. */
    for (struct ppi_call *call = ppi_list_first(&peer->calls.pending); call;)
        if (call->placed) {
            call = ppi_list_after(&peer->calls.pending, call);
        } else {
            remove_pending(peer->lane, call);
            fail(peer->lane, call, ppi_peer_fail(peer));
            call = ppi_list_first(&peer->calls.pending);
        }
}

static void time_out(pp_port *lane, struct ppi_timer *deadline)
{
    end_early(lane, PPI_OWNER(deadline, struct ppi_call, deadline), PP_ERR_TIMEOUT);
}

static void report_cancel(pp_port *lane, struct ppi_work_item *cancel)
{
    struct ppi_call *call = PPI_OWNER(cancel, struct ppi_call, cancel);
    call->peer->calls.cancels_due--;
    explain_end(call, PP_ERR_CANCELED);
    fail(lane, call, PP_ERR_CANCELED);
}

/* `on_reply` runs in the next progress round, never inside pp_cancel. */
static void cancel(pp_port *lane, struct ppi_call *call)
{
    if (call->placed) {
        note_ending(lane, call, PP_ERR_CANCELED);
        ppi_timer_set(&lane->timers, &call->deadline, 0);
        lane->timers_due = true;
        return;
    }
    remove_pending(lane, call);
    call->peer->calls.cancels_due++;
    ppi_work_item_post(lane, &call->cancel);
}

void ppi_call_unplace(pp_port *lane, struct ppi_call *call)
{
    call->placed = NULL;
    if (call->ending != PP_OK)
        cancel(lane, call);
}

void ppi_calls_cancel_all(pp_port *lane)
{
    PPI_EACH_PEER (peer, lane)
        PPI_EACH (struct ppi_call, call, &peer->calls.pending)
            cancel(lane, call);
}

static pp_call_id id_of_generation_0(const pp_port *lane, uint32_t index)
{
    return (pp_call_id)lane->index << PPI_CALL_INDEX_BITS | index;
}

/* Whether this lane has ever made a call with the id. */
static bool was_issued(const pp_port *lane, pp_call_id id)
{
    uint32_t index = id & ((1U << PPI_CALL_INDEX_BITS) - 1);
    return index < lane->calls.count && (uint32_t)id == id_of_generation_0(lane, index) &&
           id >> PPI_CALL_GENERATION_SHIFT > 0 && id <= lane->calls.table[index]->id;
}

pp_status pp_cancel(pp_port *port, pp_call_id id)
{
    if (!port)
        return ppi_fail_null_port("pp_cancel");
    /* A callback that pp_close runs may cancel other calls. */
    bool is_closing = port->job->phase == PPI_CLOSING;
    pp_status status = is_closing ? PP_OK : ppi_require_phase(port, PPI_RUNNING, "pp_cancel");
    if (status != PP_OK)
        return status;
    ppi_lock(port);
    struct ppi_call *call = ppi_call_find(port, id);
    if (call)
        cancel(port, call);
    else if (!was_issued(port, id))
        status = ppi_fail(PP_ERR_ARGUMENT,
                          "pp_cancel: lane %d has made no call with the id %#" PRIx64
                          "; cancel a call on the lane that made it",
                          port->index, id);
    return ppi_unlock_with(port, status);
}

pp_status ppi_calls_grow(pp_port *lane)
{
    struct ppi_calls *calls = &lane->calls;
    if (calls->first_free)
        return PP_OK;
    if (calls->count == 1U << PPI_CALL_INDEX_BITS)
        return ppi_fail(PP_ERR_LIMIT, "a lane has at most %u calls outstanding; wait for replies",
                        calls->count);
    const bool has_room = ppi_array_make_room(&calls->table, calls->count, sizeof(void *));
    struct ppi_call *call = has_room ? ppi_pool_take(&lane->pool, sizeof *call) : NULL;
    if (!call)
        return ppi_out_of_memory("a call");
    *call = (struct ppi_call){.id = id_of_generation_0(lane, calls->count),
                              .cancel.run = report_cancel};
    ppi_list_init(&call->node);
    ppi_timer_init(&call->deadline, time_out);
    calls->table[calls->count++] = calls->first_free = call;
    return PP_OK;
}

void ppi_calls_free(struct ppi_calls *calls)
{
    for (uint32_t index = 0; index < calls->count; index++)
        free(calls->table[index]);
    free(calls->table);
}

uint64_t ppi_calls_pending(const struct ppi_peer *peer)
{
    uint64_t count = 0;
    PPI_EACH (struct ppi_list, node, &peer->calls.pending)
        count++;
    return count;
}

void ppi_calls_explain(const struct ppi_peer *peer, struct ppi_line *needs)
{
    const struct ppi_call *oldest = ppi_list_first(&peer->calls.pending);
    const uint64_t count = ppi_calls_pending(peer);
    if (oldest)
        ppi_line_add(needs, ", the answer%s to %" PRIu64 " call%s (%s'%.100s')", ppi_plural(count),
                     count, ppi_plural(count), count > 1 ? "first " : "", name_of(oldest));
}
