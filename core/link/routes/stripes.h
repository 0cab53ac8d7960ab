/* Which route takes the next stripe of a transfer, and how large that is. */
#ifndef PPI_STRIPES_H
#define PPI_STRIPES_H

#include "core/state/peer_routes.h"

/* Which way the bytes go. The two do not compete for a wire. */
enum ppi_direction { PPI_INBOUND, PPI_OUTBOUND };

/* One buffer's transfer. Fill in the first two, and leave the rest zero. */
struct ppi_striping {
    uint64_t size;
    enum ppi_direction direction;
    uint64_t pairs; /* A mask of the NIC pairs that it uses, once they are chosen. */
};

struct ppi_stripe {
    struct ppi_route *route; /* NULL while it is not under way. */
    uint64_t size;
    enum ppi_direction direction;
};

/* Begins a stripe of at most the `left` bytes that are in no stripe yet, on a route that is up.
 * False if no route should take one now: the peer is then tended when that may have changed. It
 * may connect, but closes no link. The caller bounds how many stripes it has under way. */
bool ppi_stripe_begin(struct ppi_peer *peer, struct ppi_striping *striping, uint64_t left,
                      struct ppi_stripe *stripe);
/* The same for a stripe that ended without landing, which keeps its size. */
bool ppi_stripe_repeat(struct ppi_peer *peer, struct ppi_striping *striping,
                       struct ppi_stripe *stripe);
/* One of these two follows each that was begun. The first has the peer tended. The second is for a
 * stripe that could not be posted, and so gives no reason to try again at once. */
void ppi_stripe_end(struct ppi_stripe *stripe, bool has_landed);
void ppi_stripe_withdraw(struct ppi_stripe *stripe);
/* Keeps the first `size` bytes of one that was begun, and returns the rest, which is not. */
struct ppi_stripe ppi_stripe_split(struct ppi_stripe *stripe, uint64_t size);

/* Connects every pair, the spare ones too, as bulk data would. For those who would see which work.
 */
void ppi_stripes_try_every_pair(struct ppi_peer *peer);

#endif
