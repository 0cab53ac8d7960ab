/* Finds the call that a request belongs to, while the request is being handled or is kept. */
#include "core/calls/claim.h"

pp_status ppi_claim_take(pp_port *lane, const pp_parcel *request, const char *caller,
                         struct ppi_claim *claim)
{
    pp_port *running = ppi_running_lane;
    if (running && running->job == lane->job && running->handling == request) {
        if (running->handling_call) {
            *claim = (struct ppi_claim){running->handling_call, running->handling_peer, NULL};
            running->handling_call = 0;
            return PP_OK;
        }
        /* The handler may have kept the request. */
        request = running->handling_arrival ? &running->handling_arrival->parcel : NULL;
    }
    claim->kept = ppi_keep_take_call(lane, request, &claim->call);
    if (!claim->kept)
        return ppi_fail(PP_ERR_STATE,
                        "%s: that parcel is no call, was answered already, or is neither being "
                        "handled on this thread nor kept",
                        caller);
    claim->peer = claim->kept->peer;
    return PP_OK;
}

void ppi_claim_return(const struct ppi_claim *claim)
{
    if (claim->kept)
        ppi_keep_return_call(claim->kept, claim->call);
    else
        claim->peer->lane->handling_call = claim->call;
}

int pp_is_call(pp_port *port, const pp_parcel *parcel)
{
    const pp_port *running = ppi_running_lane;
    if (!port || !parcel)
        return 0;
    if (running && running->job == port->job && running->handling == parcel) {
        if (running->handling_call || !running->handling_arrival)
            return running->handling_call != 0;
        parcel = &running->handling_arrival->parcel;
    }
    return ppi_keep_has_call(port, parcel);
}
