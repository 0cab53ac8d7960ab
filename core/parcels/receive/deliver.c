/* Runs the handlers of arrivals and calls, and refuses a call that its handler leaves
 * unanswered. */
#include "core/parcels/receive/deliver.h"

#include "base/error.h"
#include "core/link/records.h"
#include "core/link/throttle.h"
#include "core/parcels/receive/keep.h"
#include "core/parcels/receive/refusal.h"
#include "core/state/trace/trace.h"

static inline void handle(struct ppi_peer *peer, const struct ppi_action *action, pp_parcel *parcel,
                          pp_call_id call)
{
    pp_port *lane = peer->lane;
    lane->handling = parcel;
    lane->handling_peer = peer;
    lane->handling_call = call;
    ppi_begin_action(lane, action);
    action->handler(lane, parcel, action->user);
    ppi_end_action(lane, action);
    lane->handling = NULL;
    lane->events += action->is_event;
    if (PPI_UNLIKELY(lane->handling_call)) {
        lane->handling_call = 0;
        ppi_refuse(peer, call, PP_ERR_REFUSED);
    }
}

void ppi_deliver_call(struct ppi_peer *peer, const struct ppi_action *action, size_t size,
                      const uint8_t *content)
{
    pp_port *lane = peer->lane;
    const pp_call_id *call = (const void *)content;
    pp_parcel parcel = {PP_OK, peer->rank, action->id, call + 1, size, NULL, 0, NULL};
    handle(peer, action, &parcel, *call);
    /* The handler kept the call, and `handling_arrival` is the kept copy. */
    if (PPI_UNLIKELY(lane->handling_arrival)) {
        ppi_keep_end_handling(lane->handling_arrival);
        lane->handling_arrival = NULL;
    }
    ppi_count_handled(peer, action, 1);
}

static const struct ppi_action *action_of(const struct ppi_peer *peer, struct ppi_record record)
{
    return peer->lane->job->actions.by_number[record.action & ~PPI_WITH_CALL];
}

static bool must_wait(const struct ppi_peer *peer, const struct ppi_action *action, bool is_call)
{
    return (is_call && ppi_is_throttled(peer, action)) || ppi_waits_for_queue(peer, action);
}

bool ppi_arrival_is_throttled(const struct ppi_arrival *arrival)
{
    const struct ppi_peer *peer = arrival->peer;
    if (arrival->action)
        return must_wait(peer, arrival->action, arrival->announced.call);
    if (arrival->packed_handled == arrival->packed_filled)
        return false;
    const struct ppi_record record = ppi_record_at(arrival->packed + arrival->packed_handled);
    return must_wait(peer, action_of(peer, record), record.action & PPI_WITH_CALL);
}

static bool deliver_records(struct ppi_arrival *arrival)
{
    while (arrival->packed_handled < arrival->packed_filled) {
        if (ppi_arrival_is_throttled(arrival))
            return false;
        const uint8_t *at = arrival->packed + arrival->packed_handled;
        const struct ppi_record record = ppi_record_at(at);
        const struct ppi_action *action = action_of(arrival->peer, record);
        arrival->packed_handled += ppi_record_span(at);
        if (record.action & PPI_WITH_CALL)
            ppi_deliver_call(arrival->peer, action, record.size, at + sizeof record);
        else
            ppi_deliver_run(arrival->peer, action, record, at + sizeof record);
    }
    return true;
}

void ppi_deliver_parcel(struct ppi_peer *peer, const struct ppi_action *action, pp_parcel *parcel,
                        pp_call_id call)
{
    if (parcel->status == PP_ERR_ARGUMENT)
        ppi_set_error("the placer of '%.200s' left a chunk from rank %d with no place",
                      action->name, peer->rank);
    else if (parcel->status != PP_OK)
        ppi_peer_fail(peer);
    handle(peer, action, parcel, call);
}

static void trace_dropped(const struct ppi_arrival *arrival)
{
    /* A reply's flow ends at the call's on_reply. */
    if (arrival->action->id == PPI_REPLY)
        return;
    pp_port *lane = arrival->peer->lane;
    ppi_trace_slice(lane,
                    (struct ppi_slice){"drop", "drop ", arrival->action->name,
                                       .flow = arrival->flow, .peer = arrival->peer->rank,
                                       arrival->announced.payload_size, arrival->parcel.status});
    ppi_trace_end(lane);
}

bool ppi_deliver_arrival(struct ppi_arrival *arrival)
{
    struct ppi_peer *peer = arrival->peer;
    pp_port *lane = peer->lane;
    const struct ppi_action *action = arrival->action;
    const pp_call_id call = arrival->announced.call;
    const bool is_whole = arrival->parcel.status == PP_OK;
    if (!action)
        return !is_whole || deliver_records(arrival);
    if (ppi_arrival_is_throttled(arrival))
        return false;
    if (!is_whole && !arrival->is_placed && lane->trace)
        trace_dropped(arrival);
    if (is_whole || arrival->is_placed) {
        lane->handling_arrival = arrival;
        ppi_deliver_parcel(peer, action, &arrival->parcel, call);
        lane->handling_arrival = NULL;
    } else if (action->on_failure) {
        action->on_failure(peer, call, arrival->parcel.status);
    } else if (call) {
        ppi_refuse(peer, call, arrival->parcel.status);
    }
    ppi_count_handled(peer, action, 1);
    return true;
}

void ppi_deliver_traced(pp_port *lane, const pp_parcel *parcel, void *user)
{
    const struct ppi_action *action = lane->job->actions.by_id[parcel->action];
    const struct ppi_peer *peer = lane->handling_peer;
    const uint64_t flow = lane->handling_arrival ? lane->handling_arrival->flow
                          : lane->handling_call
                              ? ppi_trace_call_flow(peer, false, false, lane->handling_call)
                              : ppi_trace_next_flow(peer, false, action->id);
    ppi_trace_slice(lane, (struct ppi_slice){action->id == PPI_COLLECTIVE ? "letter" : "handler",
                                             .name = action->name, .flow = flow, .peer = peer->rank,
                                             ppi_payload_size(parcel), parcel->status});
    action->traced_handler(lane, parcel, user);
    ppi_trace_end(lane);
}
