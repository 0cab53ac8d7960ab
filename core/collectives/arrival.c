/* Gives each collective message that arrives to its operation. */
#include "core/collectives/arrival.h"

#include "core/collectives/flows.h"
#include "core/collectives/group.h"
#include "core/collectives/message.h"
#include "core/collectives/operation.h"
#include "core/collectives/unexpected.h"

/* A connected peer has no part in the job's own collectives. Every member of a group uses the lane
 * of the same index. */
static bool read_from(const struct ppi_peer *peer, const pp_parcel *parcel,
                      struct ppi_collective_message *message)
{
    return ppi_collective_message_read(parcel, message) &&
           (!peer->connection ||
            (message->envelope.group != 0 && message->envelope.kind != PPI_MESSAGE_ROSTER &&
             peer->their_lane == peer->lane->index));
}

static struct ppi_collective *find_operation(const struct ppi_peer *peer,
                                             const struct ppi_envelope *envelope)
{
    const pp_group *group =
        ppi_slot_group(ppi_slot_find(peer->lane, envelope->group), envelope->epoch);
    return group && envelope->order == group->envelope.order &&
                   envelope->kind <= PPI_MESSAGE_SEGMENT &&
                   (!peer->connection || ppi_member_find(group, peer->rank) >= 0)
               ? ppi_collective_find(group, envelope->sequence)
               : NULL;
}

static void take_roster(struct ppi_peer *peer, const struct ppi_collective_message *message)
{
    struct ppi_collective_message *stored =
        peer->lane->job->phase == PPI_STARTING ? ppi_collective_message_store(peer, message) : NULL;
    if (stored)
        ppi_list_append(&peer->lane->collectives.rosters, &stored->node);
    else
        ppi_collective_reject(peer);
}

static void end_landing(struct ppi_landing *landing, pp_status status)
{
    struct ppi_collective *operation = landing->flow->operation;
    const bool is_running = operation->state == PPI_OPERATION_RUNS;
    if (!ppi_landing_end(landing, is_running && status == PP_OK))
        operation->status = PP_ERR_MEMORY;
    ppi_collective_advance(operation);
}

void ppi_collective_on_arrival(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    struct ppi_peer *peer = lane->handling_peer;
    struct ppi_collective_message message;
    if (parcel->context) {
        end_landing(parcel->context, parcel->status);
    } else if (!read_from(peer, parcel, &message)) {
        ppi_collective_reject(peer);
    } else if (message.envelope.kind == PPI_MESSAGE_ROSTER) {
        take_roster(peer, &message);
    } else {
        struct ppi_collective *operation = find_operation(peer, &message.envelope);
        if (operation)
            ppi_collective_take(operation, peer, &message);
        else
            ppi_unexpected_take(peer, &message);
    }
}

/* A sender makes an offer only when it knows that every member has posted the collective. */
pp_status ppi_collective_place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks,
                               void **context, void *user)
{
    (void)lane, (void)user;
    struct ppi_arrival *arrival = PPI_OWNER(parcel, struct ppi_arrival, parcel);
    struct ppi_collective_message message;
    if (!read_from(arrival->peer, parcel, &message) ||
        message.envelope.kind != PPI_MESSAGE_SEGMENT) {
        ppi_collective_reject(arrival->peer);
        return PP_ERR_REFUSED;
    }
    struct ppi_collective *operation = find_operation(arrival->peer, &message.envelope);
    if (!operation)
        return PP_ERR_REFUSED;
    if (operation->has_flows && !ppi_flows_are_ready_for(operation, &message))
        return PP_AGAIN;
    struct ppi_landing *landing = ppi_landing_begin(operation, &message, arrival);
    if (!landing) {
        operation->status = PP_ERR_MEMORY;
        ppi_collective_schedule(operation);
        return PP_ERR_REFUSED;
    }
    chunks[0].data = landing->bytes;
    *context = landing;
    return PP_OK;
}
