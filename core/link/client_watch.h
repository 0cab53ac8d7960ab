/* A client is a peer that has connected to this port. It is trusted less than a rank, so a blocking
 * call waits for it only as long as it keeps taking what is sent to it. */
#pragma once

#include "core/link/connection.h"
#include "core/state/peer.h"

/* Lies on the stack of the call that blocks. */
struct ppi_client_watch {
    struct ppi_timer timer;
    struct ppi_peer *only; /* NULL if the call waits for all of the lane's peers. */
    const char *caller;
};

static inline bool ppi_is_client(const struct ppi_peer *peer)
{
    return peer->connection && !peer->connection->is_caller;
}

/* These two record that a rendezvous or an access has advanced, which no frame shows. */
static inline void ppi_note_offer_step(struct ppi_peer *peer, uint32_t id)
{
    struct ppi_client_progress *seen = &peer->client_progress;
    seen->has_transfer_advanced |= !seen->waiters || !ppi_is_before(seen->awaited.offer, id);
}

static inline void ppi_note_access_step(struct ppi_peer *peer, uint32_t number)
{
    struct ppi_client_progress *seen = &peer->client_progress;
    seen->has_transfer_advanced |= !seen->waiters || !ppi_is_before(seen->awaited.access, number);
}

/* Between these two calls, a watched client is lost once it has taken nothing for `peer_timeout`.
 * `only` may be any peer, or NULL. */
void ppi_client_watch_begin(pp_port *lane, struct ppi_client_watch *watch, struct ppi_peer *only,
                            const char *caller);
void ppi_client_watch_end(pp_port *lane, struct ppi_client_watch *watch);

/* ppi_block for traffic with one peer that is under way already. The peer is watched meanwhile. */
void ppi_block_on_peer(struct ppi_peer *peer, const char *caller, bool (*is_over)(void *context),
                       void *context);
