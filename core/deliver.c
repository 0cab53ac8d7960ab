/* Hands a complete arrival to its handler. */
#include "core/deliver.h"

#include "core/error.h"

static void deliver_records(struct ppi_arrival *arrival)
{
    struct ppi_action *const *actions = arrival->peer->lane->job->actions.by_number;
    for (const uint8_t *at = arrival->head; at < arrival->head + arrival->head_filled;) {
        struct ppi_record record = *(const struct ppi_record *)at;
        ppi_deliver_run(arrival->peer, actions[record.action], record, at + sizeof record);
        at += sizeof record + record.count * ppi_stride(record.size);
    }
}

static void run_handler(pp_port *lane, struct ppi_arrival *arrival)
{
    if (arrival->parcel.status == PP_ERR_ARGUMENT)
        ppi_set_error("the placer of '%.200s' left a chunk from rank %d with no place",
                      arrival->action->name, arrival->parcel.source);
    else if (arrival->parcel.status != PP_OK)
        ppi_peer_fail(arrival->peer);

    lane->handling = &arrival->parcel;
    lane->handling_arrival = arrival;
    ppi_begin_action(lane, arrival->action);
    arrival->action->handler(lane, &arrival->parcel, arrival->action->user);
    ppi_end_action(lane, arrival->action);
    lane->handling = NULL;
    lane->handling_arrival = NULL;
    lane->events += arrival->action->is_event;
}

void ppi_deliver_arrival(struct ppi_arrival *arrival)
{
    pp_port *lane = arrival->peer->lane;
    bool is_whole = arrival->parcel.status == PP_OK;
    if (!arrival->action) {
        if (is_whole)
            deliver_records(arrival);
        return;
    }
    if (is_whole || arrival->is_placed)
        run_handler(lane, arrival);
    ppi_count_handled(lane, arrival->action, 1);
}
