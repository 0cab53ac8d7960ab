/* pp_set_reply_placer and pp_set_replies_unordered.
 *
 * All replies travel as one action. The caller knows from a reply's call which action was called,
 * and receives the reply as a variant of PPI_REPLY that has that action's options. */
#include "core/calls/placed_reply.h"

#include "core/calls/pending.h"
#include "core/parcels/receive/arrival.h"
#include "core/state/threads/lock.h"

static pp_status place(pp_port *lane, const pp_parcel *reply, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)user;
    struct ppi_arrival *arrival = PPI_OWNER(reply, struct ppi_arrival, parcel);
    const pp_call_id id = arrival->announced.call;
    struct ppi_call *call = ppi_call_find(lane, id);
    const pp_placer placer = call ? lane->job->actions.by_id[call->action]->reply_placer : NULL;
    if (!placer || call->peer != arrival->peer || call->placed)
        return PP_ERR_REFUSED;
    /* The placer may cancel the call, which must then still wait for the reply. */
    call->placed = arrival;
    arrival->parcel.action = call->action;
    arrival->may_be_unplaced = true;
    void *const calls_user = call->user;
    ppi_begin_callback(lane);
    const pp_status answer = placer(lane, reply, chunks, context, calls_user);
    ppi_end_callback(lane);
    if (answer == PP_OK)
        call->context = *context;
    else
        ppi_call_unplace(lane, call);
    return answer;
}

void ppi_reply_actions_init(struct ppi_actions *actions)
{
    for (int unordered = 0; unordered <= 1; unordered++)
        for (int is_placed = 0; is_placed <= 1; is_placed++) {
            struct ppi_action *variant = &actions->replies[unordered][is_placed];
            memcpy(variant, actions->by_id[PPI_REPLY], sizeof *variant);
            variant->unordered = unordered;
            variant->placer = is_placed ? place : NULL;
        }
}

const struct ppi_action *ppi_reply_action_for(const struct ppi_peer *peer, pp_call_id id)
{
    const struct ppi_actions *actions = &peer->lane->job->actions;
    const struct ppi_call *call = ppi_call_find(peer->lane, id);
    const struct ppi_action *called = call ? actions->by_id[call->action] : NULL;
    return called ? &actions->replies[called->has_unordered_replies][called->reply_placer != NULL]
                  : actions->by_id[PPI_REPLY];
}

pp_status pp_set_reply_placer(pp_port *port, pp_action action, pp_placer placer)
{
    const pp_status status = ppi_actions_check_option(port, action, "pp_set_reply_placer");
    if (status == PP_OK)
        port->job->actions.by_id[action]->reply_placer = placer;
    return status;
}

pp_status pp_set_replies_unordered(pp_port *port, pp_action action)
{
    const pp_status status = ppi_actions_check_option(port, action, "pp_set_replies_unordered");
    if (status == PP_OK)
        port->job->actions.by_id[action]->has_unordered_replies = true;
    return status;
}
