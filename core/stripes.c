/* Gives each route an equal share, in turn. */
#include "core/stripes.h"

bool ppi_stripe_repeat(struct ppi_peer *peer, struct ppi_striping *striping,
                       struct ppi_stripe *stripe)
{
    stripe->direction = striping->direction;
    for (int i = 0; i < peer->route_count && peer->failure == PP_OK; i++) {
        struct ppi_route *route = &peer->routes[peer->turn++ % (unsigned)peer->route_count];
        if (route->is_up && !route->must_close) {
            stripe->route = route;
            return true;
        }
    }
    return false;
}

bool ppi_stripe_begin(struct ppi_peer *peer, struct ppi_striping *striping, uint64_t left,
                      struct ppi_stripe *stripe)
{
    if (!ppi_stripe_repeat(peer, striping, stripe))
        return false;
    const struct ppi_rail *rail = stripe->route->rail;
    uint64_t ways =
        ppi_max(1, ppi_min((uint64_t)peer->route_count, striping->size / rail->min_stripe));
    stripe->size = ppi_min(left, ppi_min(1 + (striping->size - 1) / ways, rail->max_stripe));
    return true;
}

void ppi_stripe_end(struct ppi_stripe *stripe, bool has_landed)
{
    (void)has_landed;
    ppi_peer_attend(stripe->route->peer);
    stripe->route = NULL;
}
