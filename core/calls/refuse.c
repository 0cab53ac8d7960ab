/* pp_refuse: answers a request with a refusal, and the program's reason. */
#include <stdlib.h>
#include <string.h>

#include "core/calls/claim.h"
#include "core/link/outbox.h"
#include "core/parcels/receive/refusal.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/work_item.h"

/* A refusal that waits for the lane on which its request arrived. */
struct refusal {
    struct ppi_work_item item;
    struct ppi_peer *peer;
    pp_call_id call;
    char why[PPI_LONGEST_REFUSAL + 1];
};

static void send_refusal(pp_port *lane, struct ppi_work_item *item)
{
    (void)lane;
    struct refusal *refusal = PPI_OWNER(item, struct refusal, item);
    ppi_refuse_because(refusal->peer, refusal->call, PP_ERR_REFUSED, refusal->why);
    ppi_peer_drop(refusal->peer);
    free(refusal);
}

static pp_status refuse(pp_port *lane, const pp_parcel *request, const char *why)
{
    struct ppi_claim claim;
    const pp_status status = ppi_claim_take(lane, request, "pp_refuse", &claim);
    if (status != PP_OK)
        return status;
    if (claim.peer->lane == lane) {
        ppi_refuse_because(claim.peer, claim.call, PP_ERR_REFUSED, why);
        ppi_outbox_transmit(claim.peer);
        return PP_OK;
    }
    struct refusal *refusal = malloc(sizeof *refusal);
    if (!refusal) {
        ppi_claim_return(&claim);
        return ppi_out_of_memory("a refusal");
    }
    *refusal =
        (struct refusal){{.run = send_refusal, .only_sends = true}, claim.peer, claim.call, ""};
    memcpy(refusal->why, why, strnlen(why, PPI_LONGEST_REFUSAL));
    ppi_peer_hold(claim.peer);
    ppi_work_item_post(claim.peer->lane, &refusal->item);
    return PP_OK;
}

pp_status pp_refuse(pp_port *port, const pp_parcel *request, const char *why)
{
    const pp_status status = ppi_require_phase(port, PPI_RUNNING, "pp_refuse");
    if (status != PP_OK)
        return status;
    if (!request)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_refuse: the request is NULL");
    ppi_lock(port);
    return ppi_unlock_with(port, refuse(port, request, why ? why : ""));
}
