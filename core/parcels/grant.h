/* A granted write: one end names memory and a link, and the other writes a stripe there. If the
 * link breaks, the first grants it again on another; the writer never repeats a write by itself. */
#ifndef PPI_GRANT_H
#define PPI_GRANT_H

#include "core/state/peer.h"

/* It lives inside its owner, who sets `end` and tells the peer of the rest. */
struct ppi_grant {
    struct ppi_list node;
    void (*end)(struct ppi_grant *grant, bool has_landed);
    struct ppi_route *route;
    uint32_t tag;
    struct ppi_registration registration;
    pp_chunk memory;
    struct ppi_timer recheck; /* Set while a neighbour writes on, though its link is closed. */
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

/* On a route that is up. After PP_OK, `end` is called once. */
pp_status ppi_grant_open(struct ppi_grant *grant, struct ppi_route *route, void *to, size_t size,
                         struct ppi_error *error);
void ppi_grants_take_landed(pp_port *lane, uint32_t tag);
/* The route's link was closed, so what was granted on it will not come. A grant that a neighbour
 * is in the middle of writing to ends once that neighbour has left it. */
void ppi_grants_forget(struct ppi_route *route);
/* Blocks until no neighbour can touch memory through a closed link, and ends those grants. */
void ppi_grants_await_neighbours(pp_port *lane);

/* Whether a rail can be given the write that a peer has asked for. */
bool ppi_write_is_valid(const struct ppi_route *route, const struct ppi_transfer *transfer);
/* Writes on the link of that epoch, if the route still has it. `end` may be NULL, and is called
 * once the memory is free. If memory has run out it loses the peer, and is false. */
bool ppi_write_queue(struct ppi_route *route, uint32_t epoch, const struct ppi_transfer *transfer,
                     void (*end)(void *context), void *context);
/* Posts the writes that are queued. */
void ppi_writes_progress(struct ppi_peer *peer);

#endif
