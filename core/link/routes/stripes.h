/* Multi-rail striping: chooses the route and the size of a transfer's next stripe. */
#pragma once

#include "core/state/peer_routes.h"

/* Links are full duplex, so each direction is measured separately. */
enum ppi_direction { PPI_INBOUND, PPI_OUTBOUND };

/* The transfer of one buffer. The caller sets `size` and `direction`, and zeroes `pairs`. */
struct ppi_striping {
    uint64_t size;
    enum ppi_direction direction;
    uint64_t pairs; /* A mask of the NIC pairs that the buffer uses, once they are chosen. */
};

struct ppi_stripe {
    struct ppi_route *route; /* NULL while the stripe is not under way. */
    uint64_t size;
    enum ppi_direction direction;
};

/* Begins a stripe of at most `left` bytes, on a route that is up. Returns false if no route should
 * take a stripe now, and the peer is then scheduled when that may have changed. May connect, but
 * closes no link. The caller limits its number of stripes under way. */
bool ppi_stripe_begin(struct ppi_peer *peer, struct ppi_striping *striping, uint64_t left,
                      struct ppi_stripe *stripe);
/* Like ppi_stripe_begin, for a stripe that ended without landing. The stripe keeps its size. */
bool ppi_stripe_repeat(struct ppi_peer *peer, struct ppi_striping *striping,
                       struct ppi_stripe *stripe);
/* Each stripe that was begun is either ended or withdrawn. Ending schedules the peer. Withdrawing
 * is for a stripe that could not be posted, and does not schedule the peer, since an immediate
 * retry would fail too. */
void ppi_stripe_end(struct ppi_stripe *stripe, bool has_landed);
void ppi_stripe_withdraw(struct ppi_stripe *stripe);
/* Shortens a begun stripe to `size` bytes. Returns the remainder, as a stripe that is not begun. */
struct ppi_stripe ppi_stripe_split(struct ppi_stripe *stripe, uint64_t size);
