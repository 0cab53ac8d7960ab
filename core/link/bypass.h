/* The bypass: credit for replies and collective messages alone, while blocked parcels hold all the
 * ordinary credit. */
#ifndef PPI_BYPASS_H
#define PPI_BYPASS_H

#include "core/link/outbox.h"

void ppi_bypass_take_message(struct ppi_peer *peer, const struct ppi_control *step);

static inline bool ppi_bypass_is_open(const struct ppi_peer *peer)
{
    return peer->outbox.bypass.is_open;
}

/* Whether the peer has said that it is holding back this rank's calls. */
static inline bool ppi_is_throttled_by(const struct ppi_peer *peer)
{
    return peer->outbox.bypass.is_throttling;
}

/* After a record or a frame was added, which may be able to use the bypass. */
static inline void ppi_bypass_schedule(struct ppi_peer *peer)
{
    if (PPI_UNLIKELY(ppi_bypass_is_open(peer)))
        ppi_peer_schedule_outbox(peer);
}

/* For an open bypass, once all that has ordinary credit has left. Brings the next frame that may
 * use the bypass to the front of its queue, and returns it. NULL if there is none, or no credit for
 * it. */
struct ppi_frame *ppi_bypass_next_frame(struct ppi_peer *peer);

#endif
