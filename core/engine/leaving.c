/* Waits for a peer's frames to leave, and then for their acknowledgement, as pp_flush does. */
#include "core/engine/leaving.h"

#include "core/engine/work_left.h"
#include "core/link/burst.h"
#include "core/memory/access.h"

bool ppi_deliver_before_leaving(struct ppi_peer *peer)
{
    if (peer->state == PPI_PEER_ACTIVE) {
        peer->state = PPI_PEER_LEAVING;
        ppi_flush_begin(peer);
    }
    if (peer->state != PPI_PEER_LEAVING)
        return true;
    if (ppi_peer_has_work(peer, PPI_OUTGOING | PPI_ZERO_COPY_SENDS))
        return false;
    if (!ppi_outbox_awaits_ack(&peer->outbox) && !ppi_has_accesses_in_flight(peer))
        return true;
    if (!peer->has_asked_for_ack)
        ppi_outbox_confirm(peer, true);
    peer->has_asked_for_ack = true;
    return ppi_outbox_is_confirmed(&peer->outbox);
}

void ppi_tell_of_leaving(struct ppi_peer *peer)
{
    if (peer->state != PPI_PEER_LEAVING)
        return;
    ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_LEAVE});
    ppi_outbox_transmit(peer);
}
