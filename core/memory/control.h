/* Sending and receiving the control messages of one-sided access. */
#pragma once

#include "core/link/outbox.h"
#include "core/memory/wire.h"

/* Makes a control message that names the route's current link. */
static inline struct ppi_region_control
ppi_region_control_for(enum ppi_control_kind kind, const struct ppi_route *route, uint64_t region)
{
    return (struct ppi_region_control){
        .kind = (uint16_t)kind, .route = route->id, .epoch = route->epoch, .region = region};
}

static inline void ppi_region_control_send(struct ppi_peer *peer,
                                           const struct ppi_region_control *message)
{
    struct ppi_region_control *place = ppi_outbox_claim_control(peer, sizeof *message);
    if (place)
        *place = *message;
}

/* Sends a message that says no more than its kind, the link and the region. */
static inline void ppi_region_notify(enum ppi_control_kind kind, const struct ppi_route *route,
                                     uint64_t region)
{
    const struct ppi_region_control message = ppi_region_control_for(kind, route, region);
    ppi_region_control_send(route->peer, &message);
}

/* Handles the control message at the start of `bytes`. Returns its size, or 0 if it is invalid. */
size_t ppi_memory_take_control(struct ppi_peer *peer, const uint8_t *bytes, size_t left);
