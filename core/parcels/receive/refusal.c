/* Sends a refusal as a control message. */
#include "core/parcels/receive/refusal.h"

#include "core/link/outbox.h"
#include "core/state/trace/trace.h"

void ppi_refuse(struct ppi_peer *peer, pp_call_id call, pp_status status)
{
    if (ppi_peer_is_lost(peer))
        return;
    if (PPI_UNLIKELY(peer->lane->trace)) {
        ppi_trace_slice(peer->lane,
                        (struct ppi_slice){"send", .name = "send refusal",
                                           .flow = ppi_trace_call_flow(peer, true, true, call),
                                           .sends = true, .peer = peer->rank, .status = status});
        ppi_trace_end(peer->lane);
    }
    ppi_outbox_add_control(
        peer, &(struct ppi_control){.kind = PPI_CONTROL_REFUSAL, .status = status, .call = call});
    ppi_peer_count_sent(peer);
}
