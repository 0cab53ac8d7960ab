/* The one answer to "is work left?". Each module answers for its own work, and each caller names
 * the kinds of work that it waits for. */
#pragma once

#include "core/state/peer.h"

enum ppi_peer_work {
    PPI_UNSENT_FRAMES = 1 << 0,   /* Open, or waiting for a link, a credit or room. */
    PPI_UNSENT_ACCESSES = 1 << 1, /* Accesses that need more of this lane than to read an answer. */
    PPI_OFFERS = 1 << 2,          /* Rendezvous that this rank is sending. */
    PPI_ACCESSES = 1 << 3,        /* Any accesses that have yet to finish. */
    PPI_ARRIVALS = 1 << 4,        /* Parcels in the inbox. */
    PPI_ZERO_COPY_SENDS = 1 << 5,
    PPI_CALLS = 1 << 6, /* Calls whose `on_reply` has yet to run. */

    /* What pp_flush waits for. */
    PPI_UNFLUSHED = PPI_UNSENT_FRAMES | PPI_UNSENT_ACCESSES | PPI_OFFERS,
    /* What the sender must drive to its end. */
    PPI_OUTGOING = PPI_UNFLUSHED | PPI_ACCESSES,
    /* What keeps a peer on its lane's list of active peers, and a lane from being idle. */
    PPI_TRANSFERS = PPI_OUTGOING | PPI_ARRIVALS,
};

enum ppi_lane_work {
    PPI_POSTED_OPERATIONS = 1 << 0,
    PPI_SCHEDULED_PEERS = 1 << 1,
    PPI_UNREAD_INPUT = 1 << 2, /* Frames and signals that the background thread has postponed. */
    PPI_DUE_CALLBACKS =
        1 << 3,               /* Completions, work items, revocations, and all that is postponed. */
    PPI_CONNECTIONS = 1 << 4, /* Connections with which the lane has yet to finish. */
};

/* `kinds` is a mask of enum ppi_peer_work. */
bool ppi_peer_has_work(const struct ppi_peer *peer, unsigned kinds);
/* `kinds` is a mask of enum ppi_lane_work, and `peer_kinds` is a part of PPI_TRANSFERS that is
 * looked for in the active peers. */
bool ppi_lane_has_work(pp_port *lane, unsigned kinds, unsigned peer_kinds);
