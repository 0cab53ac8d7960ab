/* Answers the program's questions about a port. */
#include "base/error.h"
#include "core/link/outbox.h"
#include "core/link/routes/address_table.h"
#include "core/memory/rma.h"
#include "core/state/threads/lock.h"

static bool has_started(const pp_port *port)
{
    return port && (port->job->phase == PPI_RUNNING || port->job->phase == PPI_CLOSING);
}

int pp_rank(const pp_port *port)
{
    return has_started(port) ? port->job->rank : -1;
}

int pp_size(const pp_port *port)
{
    return has_started(port) ? port->job->size : -1;
}

int pp_lane_count(const pp_port *port)
{
    return port ? port->job->lane_count : 0;
}

pp_port *pp_lane(pp_port *port, int index)
{
    if (index >= 0 && index < pp_lane_count(port))
        return port->job->lanes[index];
    ppi_set_error("pp_lane: there is no lane %d; the port has %d, from the setting `lanes`", index,
                  pp_lane_count(port));
    return NULL;
}

static const char *provider_of(const pp_port *lane, int rank)
{
    const struct ppi_peer *peer = lane->peers[rank];
    if (peer && ppi_frame_link(peer))
        return ppi_frame_link(peer)->rail->provider;
    if (peer && ppi_route_count(peer) > 0)
        return ppi_main_rail(peer)->provider;
    const struct ppi_rail *rail = ppi_first_rail_to(lane, rank);
    return rail ? rail->provider : "none";
}

const char *pp_provider_name(const pp_port *port, int rank)
{
    if (rank < 0 || rank >= pp_size(port)) {
        ppi_set_error("pp_provider_name: the port has not started, or has no rank %d", rank);
        return NULL;
    }
    pp_port *lane = port->job->lanes[port->index];
    ppi_lock(lane);
    const char *name = provider_of(lane, rank);
    ppi_unlock_quietly(lane);
    return name;
}

int pp_signal_bits(const pp_port *port, int rank)
{
    if (rank < 0 || rank >= pp_size(port)) {
        ppi_set_error("pp_signal_bits: the port has not started, or has no rank %d", rank);
        return -1;
    }
    const struct ppi_rail *rail = ppi_first_rail_to(port, rank);
    /* A signal that travels in a frame has a whole word for its value. */
    return rail && rail->caps.rma_put && !rail->caps.signals_in_frames
               ? (int)ppi_signal_bits_of(rail)
               : 64;
}
