/* The bypass is extra credit for replies and collective messages alone. It prevents deadlock from
 * head-of-line blocking: parcels that the receiver cannot handle yet may hold all the ordinary
 * credit, while they wait for a message that is queued behind them. */
#pragma once

#include "core/link/outbox.h"

/* Handles the peer's BYPASS control message. */
void ppi_bypass_take_message(struct ppi_peer *peer, const struct ppi_control *message);

static inline bool ppi_bypass_is_open(const struct ppi_peer *peer)
{
    return peer->outbox.bypass.is_open;
}

/* Whether the peer has said that it is holding back this rank's calls. */
static inline bool ppi_is_throttled_by(const struct ppi_peer *peer)
{
    return peer->outbox.bypass.is_throttling;
}

/* Call this after adding a record or a frame that may be able to use the bypass. */
static inline void ppi_bypass_schedule(struct ppi_peer *peer)
{
    if (PPI_UNLIKELY(ppi_bypass_is_open(peer)))
        ppi_peer_schedule_outbox(peer);
}

/* Moves the next frame that may use the open bypass to the front of its queue, and returns the
 * frame. Returns NULL if there is no such frame, or no credit. The caller must first have sent all
 * frames that ordinary credit covers. */
struct ppi_frame *ppi_bypass_next_frame(struct ppi_peer *peer);
