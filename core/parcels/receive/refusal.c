/* Sends a refusal as a control message. */
#include "core/parcels/receive/refusal.h"

#include "core/link/outbox.h"
#include "core/state/trace/trace.h"

#include <string.h>

void ppi_refuse_because(struct ppi_peer *peer, pp_call_id call, pp_status status, const char *why)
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
    const size_t size = strnlen(why, PPI_LONGEST_REFUSAL), room = ppi_round_up(size, PPI_ALIGNMENT);
    struct ppi_control *refusal = ppi_outbox_claim_control(peer, sizeof *refusal + room);
    if (!refusal)
        return;
    *refusal = (struct ppi_control){
        .kind = PPI_CONTROL_REFUSAL, .status = status, .size = size, .call = call};
    strncpy((char *)(refusal + 1), why, room);
    ppi_peer_count_sent(peer);
}

void ppi_refuse(struct ppi_peer *peer, pp_call_id call, pp_status status)
{
    ppi_refuse_because(peer, call, status, "");
}
