/* Runs the handlers and placers of received parcels. */
#pragma once

#include "core/parcels/receive/arrival.h"
#include "core/parcels/receive/queue.h"
#include "core/state/threads/lock.h"

/* These two go around an action's handler or placer. The library's own actions keep the lock. */
static inline void ppi_begin_action(pp_port *lane, const struct ppi_action *action)
{
    if (PPI_LIKELY(action->id >= PPI_OWN_ACTIONS))
        ppi_begin_callback(lane);
}

static inline void ppi_end_action(pp_port *lane, const struct ppi_action *action)
{
    if (PPI_LIKELY(action->id >= PPI_OWN_ACTIONS))
        ppi_end_callback(lane);
}

/* Runs the placer, and keeps its context in the parcel, for the handler or the next attempt. */
static inline pp_status ppi_ask_placer(pp_port *lane, const struct ppi_action *action,
                                       pp_placer placer, pp_parcel *parcel, pp_chunk *chunks)
{
    void *context = parcel->context;
    ppi_begin_action(lane, action);
    const pp_status answer = placer(lane, parcel, chunks, &context, action->user);
    ppi_end_action(lane, action);
    parcel->context = context;
    /* A refusal counts as an event, since the program may be waiting for it and no handler runs. */
    lane->events += answer != PP_OK && answer != PP_AGAIN;
    return answer;
}

/* Runs the handler for each parcel of a validated record. */
static PPI_IN_LINE void ppi_deliver_run(struct ppi_peer *peer, const struct ppi_action *action,
                                        struct ppi_record record, const uint8_t *bodies)
{
    pp_port *lane = peer->lane;
    /* Every field is given, or the compiler may first clear the whole struct, which is slow. */
    pp_parcel parcel = {PP_OK, peer->rank, action->id, bodies, record.size, NULL, 0, NULL};
    const pp_handler handler = action->handler;
    void *const user = action->user;
    const size_t stride = ppi_stride(record.size);

    lane->handling = &parcel;
    lane->handling_peer = peer;
    ppi_begin_action(lane, action);
    if (record.count > 1 && action->run_handler && !lane->trace) {
        action->run_handler(lane, &parcel, record.count, stride, user);
    } else {
        handler(lane, &parcel, user);
        for (unsigned left = record.count; --left > 0;) {
            parcel.data = bodies += stride;
            handler(lane, &parcel, user);
        }
    }
    ppi_end_action(lane, action);
    lane->handling = NULL;
    ppi_count_handled(peer, action, record.count);
    if (PPI_LIKELY(action->is_event))
        lane->events += record.count;
}

/* Runs the handler of a record with PPI_WITH_CALL. `content` is the call's id and one body. */
void ppi_deliver_call(struct ppi_peer *peer, const struct ppi_action *action, size_t size,
                      const uint8_t *content);

/* Runs the handler of an announced parcel. If the parcel has failed, pp_last_error tells the
 * handler why. `call` is 0 unless the parcel is a call or a reply. */
void ppi_deliver_parcel(struct ppi_peer *peer, const struct ppi_action *action, pp_parcel *parcel,
                        pp_call_id call);

/* Whether the next parcel of the arrival has to wait: a call for its peer's replies to leave, or
 * any parcel for room in the lane's queue. */
bool ppi_arrival_is_throttled(const struct ppi_arrival *arrival);

/* Delivers a complete arrival. A failed arrival reaches its handler only if it was placed. Returns
 * false if delivery stopped at a throttled parcel. */
bool ppi_deliver_arrival(struct ppi_arrival *arrival);

/* The handler of every action in a traced job. It runs the action's `traced_handler` in a slice. */
void ppi_deliver_traced(pp_port *lane, const pp_parcel *parcel, void *user);
