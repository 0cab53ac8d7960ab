/* A granted write is the clear-to-send step of a rendezvous: the receiver names registered memory
 * and a link, and the sender writes a stripe there by RMA. If the link breaks, the receiver grants
 * the stripe again on another link. The sender never repeats a write by itself. */
#pragma once

#include "core/state/buffer.h"
#include "core/state/peer.h"

/* A grant is embedded in its owner, who sets `operation`, and sends the peer the tag and the key.
 */
struct ppi_grant {
    struct ppi_list node;
    struct ppi_operation *operation; /* Succeeds if the write has landed. */
    struct ppi_route *route;
    uint32_t tag;
    struct ppi_registration registration;
    bool owns_registration; /* Otherwise the registration is the buffer's. */
    pp_chunk memory;
    /* Set while a rank on this host is still writing, although its link is closed. */
    struct ppi_timer recheck;
};

static inline void ppi_grants_init(struct ppi_grants *grants)
{
    ppi_list_init(&grants->all);
}

/* Whether the lane has granted any write that has yet to land. */
static inline bool ppi_has_grants(const pp_port *lane)
{
    return !ppi_list_is_empty(&lane->grants.all);
}

/* Registers part of the buffer for a write on a route that is up. After PP_OK, the grant ends once,
 * and the buffer must stay open until then. */
pp_status ppi_grant_open(struct ppi_grant *grant, struct ppi_route *route, struct ppi_buffer *to,
                         uint64_t offset, size_t size, struct ppi_error *error);
/* Ends the grant whose write has landed with this tag, by a link of this `source`. */
void ppi_grants_take_landed(pp_port *lane, uint32_t tag, uint32_t source);
/* Ends the grants on a route whose link was closed, as not landed. If a rank on this host is in the
 * middle of such a write, the grant ends once that write is over. */
void ppi_grants_cancel(struct ppi_route *route);
/* Blocks until no rank on this host can touch memory through a closed link, and ends the grants
 * that were waiting for that. */
void ppi_grants_await_local_writers(pp_port *lane);

/* Whether the route's rail can post the write that a peer has granted. */
bool ppi_write_is_valid(const struct ppi_route *route, const struct ppi_transfer *transfer);
/* Queues a write for the link of that epoch. The write is dropped if the route no longer has that
 * link. `source` is the buffer that the bytes lie in, or NULL. `end` may be NULL, and is called
 * once the memory is free. If memory has run out, loses the peer and returns false. */
bool ppi_write_queue(struct ppi_route *route, uint32_t epoch, const struct ppi_transfer *transfer,
                     struct ppi_buffer *source, void (*end)(void *context), void *context);
/* Posts the writes that are queued. */
void ppi_writes_progress(struct ppi_peer *peer);
/* Ends a grant that will not be written. Only the closing of its link can tell the peer so. */
void ppi_write_refuse(struct ppi_route *route, uint32_t epoch);
