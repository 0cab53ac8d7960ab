/* A link keeps its order, so an echo proves that all before its probe has arrived. A provider need
 * not say which link a frame came by, so each names its route. */
#include "core/link/routes/probe.h"

#include "core/link/routes/monitor.h"
#include "core/link/routes/polling.h"
#include "core/link/routes/route.h"

static_assert(PPI_MAX_PAIRS * PPI_MAX_LINKS <= 1 << (32 - PPI_PROBE_ROUTE_SHIFT), "wire format");

void ppi_probe(struct ppi_route *route, bool is_worried)
{
    struct ppi_vigil *vigil = &route->vigil;
    vigil->is_used = false;
    vigil->is_asked = vigil->owes_probe = true;
    vigil->is_worried = is_worried;
    vigil->serial++;
    ppi_peer_attend(route->peer);
}

bool ppi_probe_take(struct ppi_peer *peer, enum ppi_frame_kind kind, uint32_t word)
{
    struct ppi_route *route = ppi_route_find(peer, word >> PPI_PROBE_ROUTE_SHIFT);
    if (!route)
        return false;
    struct ppi_vigil *vigil = &route->vigil;
    if (kind == PPI_FRAME_ECHO) {
        if (vigil->is_asked && route->is_up && (uint16_t)word == vigil->serial)
            ppi_route_note_answer(route);
        return true;
    }
    vigil->owes_echo = route->link != NULL;
    vigil->their_serial = (uint16_t)word;
    if (word & PPI_PROBE_IS_WORRIED)
        ppi_watch_every_link(peer);
    ppi_peer_attend(peer);
    return true;
}

/* It tells of no new credit: that goes where its loss would be noticed. */
static bool send(struct ppi_route *route, enum ppi_frame_kind kind, uint32_t word)
{
    struct ppi_peer *peer = route->peer;
    const struct ppi_header header = {
        .source_and_kind = peer->receipt.our_rank | (uint32_t)kind << PPI_RANK_BITS,
        .sequence = (uint32_t)route->id << PPI_PROBE_ROUTE_SHIFT | word,
        .ack = peer->receipt.expected,
        .credit = peer->receipt.granted,
    };
    ppi_poll_often(peer->lane, route->rail);
    if (route->rail->ops->send(route->link, &header, sizeof header, NULL) != PPI_NO_ROOM)
        return true;
    ppi_peer_stall(peer, PPI_NEVER);
    return false;
}

void ppi_probes_tend(struct ppi_peer *peer)
{
    for (struct ppi_route *route = peer->routes; route < peer->routes + peer->route_count;
         route++) {
        struct ppi_vigil *vigil = &route->vigil;
        if (route->is_up && vigil->owes_echo)
            vigil->owes_echo = !send(route, PPI_FRAME_ECHO, vigil->their_serial);
        if (route->is_up && vigil->owes_probe)
            vigil->owes_probe = !send(route, PPI_FRAME_PROBE,
                                      vigil->serial | (vigil->is_worried * PPI_PROBE_IS_WORRIED));
    }
}
