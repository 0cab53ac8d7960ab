/* Starts the link monitor's timer, for the layer below the monitor. */
#include "core/state/peer_routes.h"

void ppi_monitor_schedule(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    struct ppi_monitor *monitor = &peer->monitor;
    if (monitor->is_enabled && !ppi_peer_is_lost(peer) && !ppi_timer_is_set(&monitor->timer))
        ppi_timer_set(&lane->timers, &monitor->timer,
                      ppi_now(lane) + lane->job->settings.rail_timeout / PPI_CHECKS_A_TIMEOUT);
}
