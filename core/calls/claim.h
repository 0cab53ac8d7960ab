/* The right to answer a call. An answer takes this right from the request, so that the call is
 * answered only once, and gives it back if the answer cannot be sent. */
#pragma once

#include "core/parcels/receive/keep.h"

struct ppi_claim {
    pp_call_id call;
    struct ppi_peer *peer;
    struct ppi_arrival *kept; /* The kept request, or NULL if its handler is running. */
};

pp_status ppi_claim_take(pp_port *lane, const pp_parcel *request, const char *caller,
                         struct ppi_claim *claim);
void ppi_claim_return(const struct ppi_claim *claim);
