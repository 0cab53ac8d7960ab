/* The control steps of one-sided access, on their way out and in. */
#ifndef PPI_CONTROL_H
#define PPI_CONTROL_H

#include "core/memory/wire.h"
#include "core/state/peer.h"

/* A step that names the route's present link. */
static inline struct ppi_region_step ppi_step_about(enum ppi_control_kind kind,
                                                    const struct ppi_route *route, uint64_t region)
{
    return (struct ppi_region_step){
        .kind = (uint16_t)kind, .route = route->id, .epoch = route->epoch, .region = region};
}

void ppi_step_send(struct ppi_peer *peer, const struct ppi_region_step *step);

/* Acts on the step that `bytes` begin with. Returns its size, or 0 if it is malformed. */
size_t ppi_step_take(struct ppi_peer *peer, const uint8_t *bytes, size_t left);

#endif
