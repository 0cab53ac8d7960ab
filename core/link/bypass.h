/* The bypass: credit for replies and collective messages alone, while blocked parcels hold all the
 * ordinary credit. */
#ifndef PPI_BYPASS_H
#define PPI_BYPASS_H

#include "core/link/outbox.h"

/* ---- The receiver of the parcels ---- */

/* Tells the peer of any change: after its inbox was advanced, or a frame was added to it. */
void ppi_bypass_update(struct ppi_peer *peer);

/* Whether the peer was allowed to send a frame after frames of this total cost. */
static inline bool ppi_was_granted(const struct ppi_peer *peer, uint32_t cost)
{
    return PPI_LIKELY(ppi_is_before(cost, peer->receipt.granted)) ||
           (peer->bypass.was_ever_opened && ppi_is_before(cost, peer->bypass.told.credit));
}

/* ---- Their sender ---- */

void ppi_bypass_take_step(struct ppi_peer *peer, const struct ppi_control *step);

static inline bool ppi_bypass_is_open(const struct ppi_peer *peer)
{
    return peer->bypass.heard.is_open;
}

/* After a record or a frame was added, which may be able to use the bypass. */
static inline void ppi_bypass_schedule(struct ppi_peer *peer)
{
    if (PPI_UNLIKELY(ppi_bypass_is_open(peer)))
        ppi_peer_attend_outbox(peer);
}

/* For an open bypass, once all that has ordinary credit has left. Brings the next frame that may
 * use the bypass to the front of its queue, and returns it. NULL if there is none, or no credit for
 * it. */
struct ppi_frame *ppi_bypass_next_frame(struct ppi_peer *peer);

#endif
