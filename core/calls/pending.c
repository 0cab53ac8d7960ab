/* A lane's table of pending calls. A call ends with a reply, a refusal, a timeout, a cancellation
 * or the loss of its peer. */
#include "core/calls/pending.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/error.h"
#include "base/units.h"
#include "core/state/threads/lock.h"
#include "core/state/trace/trace.h"

static_assert(PPI_MAX_LANES <= 1 << (PPI_CALL_GENERATION_SHIFT - PPI_CALL_INDEX_BITS),
              "an id has a lane");

void ppi_call_set_deadline(struct ppi_call *call)
{
    pp_port *lane = call->peer->lane;
    ppi_timer_set(&lane->timers, &call->deadline,
                  ppi_now(lane) + (uint64_t)call->timeout_ms * PPI_MILLISECOND);
    lane->calls.with_deadline++;
    lane->rounds_to_tick = 0;
}

/* Once a call is no longer pending, ppi_call_find misses it, so it cannot end twice. */
static inline void remove_pending(pp_port *lane, struct ppi_call *call)
{
    assert(ppi_is_listed(&call->node));
    ppi_list_remove(&call->node);
    if (call->timeout_ms >= 0) {
        ppi_timer_cancel(&lane->timers, &call->deadline);
        lane->calls.with_deadline--;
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

#define set_call_error(call, format, ...)                                                       \
    ppi_set_error("the call of '%.200s' on rank %d " format, name_of(call), (call)->peer->rank, \
                  __VA_ARGS__)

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
    pp_parcel failure = {.status = status, .source = call->peer->rank};
    lane->handling = &failure;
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
    if (!call || call->peer->rank != rank)
        return NULL;
    remove_pending(lane, call);
    return call;
}

void ppi_call_on_reply(pp_port *lane, const pp_parcel *reply, void *user)
{
    (void)user;
    struct ppi_call *call = take_pending(lane, reply->source, lane->handling_call);
    lane->handling_call = 0;
    if (call)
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
    return ppi_call_find(lane, id) != NULL;
}

bool ppi_call_take_refusal(struct ppi_peer *peer, const struct ppi_control *refusal)
{
    pp_status status = (pp_status)refusal->status;
    if (!reason_for(status))
        return false;
    struct ppi_call *call = take_pending(peer->lane, peer->rank, refusal->call);
    if (call) {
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

void ppi_calls_fail_lost(struct ppi_peer *peer)
{
    for (struct ppi_call *call; (call = ppi_list_first(&peer->calls.pending));) {
        remove_pending(peer->lane, call);
        fail(peer->lane, call, ppi_peer_fail(peer));
    }
}

static void time_out(pp_port *lane, struct ppi_timer *deadline)
{
    struct ppi_call *call = PPI_OWNER(deadline, struct ppi_call, deadline);
    remove_pending(lane, call);
    set_call_error(call, "had no reply within %d ms; its handler may still run", call->timeout_ms);
    fail(lane, call, PP_ERR_TIMEOUT);
}

static void report_cancel(pp_port *lane, struct ppi_work_item *cancel)
{
    struct ppi_call *call = PPI_OWNER(cancel, struct ppi_call, cancel);
    call->peer->calls.cancels_due--;
    set_call_error(call, "was canceled%s",
                   lane->job->phase == PPI_CLOSING ? ", as the port closes" : "");
    fail(lane, call, PP_ERR_CANCELED);
}

/* `on_reply` runs in the next progress round, never inside pp_cancel. */
static void cancel(pp_port *lane, struct ppi_call *call)
{
    remove_pending(lane, call);
    call->peer->calls.cancels_due++;
    ppi_work_item_post(lane, &call->cancel);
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

void ppi_calls_explain(const struct ppi_peer *peer, struct ppi_line *needs)
{
    const struct ppi_call *oldest = ppi_list_first(&peer->calls.pending);
    uint64_t count = 0;
    PPI_EACH (struct ppi_list, node, &peer->calls.pending)
        count++;
    if (oldest)
        ppi_line_add(needs, ", the answer%s to %" PRIu64 " call%s (%s'%.100s')", ppi_plural(count),
                     count, ppi_plural(count), count > 1 ? "first " : "", name_of(oldest));
}
