/* A link is ordered, so an echo proves that everything sent before the probe has arrived. A
 * provider need not say which link a frame came by, so each probe and echo names its route. */
#include "core/link/routes/probe.h"

#include "core/link/credits.h"
#include "core/link/routes/monitor.h"
#include "core/link/routes/polling.h"
#include "core/link/routes/route.h"

static_assert(PPI_MAX_PAIRS * PPI_MAX_LINKS <= 1 << (32 - PPI_PROBE_ROUTE_SHIFT), "wire format");

void ppi_probe(struct ppi_route *route, bool is_urgent)
{
    struct ppi_link_health *health = &route->health;
    health->is_used = false;
    health->awaits_answer = true;
    health->probe_due = is_urgent ? PPI_URGENT_PROBE : PPI_PLAIN_PROBE;
    health->serial++;
    ppi_peer_schedule(route->peer);
}

bool ppi_probe_take(struct ppi_peer *peer, enum ppi_frame_kind kind, uint32_t word)
{
    struct ppi_route *route = ppi_route_find(peer, word >> PPI_PROBE_ROUTE_SHIFT);
    if (!route)
        return false;
    struct ppi_link_health *health = &route->health;
    if (kind == PPI_FRAME_ECHO) {
        if (health->awaits_answer && ppi_route_is_up(route) && (uint16_t)word == health->serial)
            ppi_route_note_answer(route);
        return true;
    }
    health->owes_echo = route->link != NULL;
    health->their_serial = (uint16_t)word;
    if (word & PPI_PROBE_IS_URGENT)
        ppi_monitor_probe_all(peer);
    ppi_peer_schedule(peer);
    return true;
}

static bool send(struct ppi_route *route, enum ppi_frame_kind kind, uint32_t word)
{
    struct ppi_peer *peer = route->peer;
    const struct ppi_header header = ppi_credits_header(
        &peer->credits, kind, (uint32_t)route->id << PPI_PROBE_ROUTE_SHIFT | word);
    ppi_poll_often(peer->lane, route->rail);
    if (route->rail->ops->send(route->link, &header, sizeof header, NULL) != PPI_NO_ROOM)
        return true;
    ppi_peer_stall(peer, PPI_NEVER);
    return false;
}

void ppi_probes_progress(struct ppi_peer *peer)
{
    PPI_EACH_ROUTE (route, peer) {
        struct ppi_link_health *health = &route->health;
        if (ppi_route_is_up(route) && health->owes_echo)
            health->owes_echo = !send(route, PPI_FRAME_ECHO, health->their_serial);
        const uint32_t flag = health->probe_due == PPI_URGENT_PROBE ? PPI_PROBE_IS_URGENT : 0;
        if (ppi_route_is_up(route) && health->probe_due != PPI_NO_PROBE &&
            send(route, PPI_FRAME_PROBE, health->serial | flag))
            health->probe_due = PPI_NO_PROBE;
    }
}
