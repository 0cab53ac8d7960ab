/* Answers the program's questions about a port. */
#include "base/error.h"
#include "core/calls/pending.h"
#include "core/link/burst.h"
#include "core/link/connection.h"
#include "core/link/outbox.h"
#include "core/link/routes/address_table.h"
#include "core/link/throttle.h"
#include "core/memory/access.h"
#include "core/memory/rma.h"
#include "core/state/threads/lock.h"

#include <string.h>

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

static bool knows(const pp_port *port, int peer)
{
    return peer >= 0 && has_started(port) &&
           (peer < port->job->size || ppi_was_connected(port->job, peer));
}

static const char *provider_of(const pp_port *lane, int rank)
{
    const struct ppi_peer *peer = ppi_peer_find(lane, rank);
    if (peer && ppi_frame_link(peer))
        return ppi_frame_link(peer)->rail->provider;
    if (peer && ppi_route_count(peer) > 0)
        return ppi_main_rail(peer)->provider;
    const struct ppi_rail *rail = ppi_first_rail_to(lane, rank);
    return rail ? rail->provider : "none";
}

const char *pp_provider_name(const pp_port *port, int rank)
{
    if (!knows(port, rank)) {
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
    if (!knows(port, rank)) {
        ppi_set_error("pp_signal_bits: the port has not started, or has no rank %d", rank);
        return -1;
    }
    const struct ppi_rail *rail = ppi_first_rail_to(port, rank);
    /* A signal that travels in a frame has a whole word for its value. */
    return rail && rail->caps.rma_put && !rail->caps.signals_in_frames
               ? (int)ppi_signal_bits_of(rail)
               : 64;
}

enum { BYTES_SENT, BYTES_RECEIVED, BACKLOG_BYTES, CALLS_PENDING, ACCESSES_PENDING, PEER_COUNTERS };

static uint64_t peer_counter(const struct ppi_peer *peer, int index)
{
    switch (index) {
    case BYTES_SENT:
        return peer->bytes_sent;
    case BYTES_RECEIVED:
        return peer->bytes_received;
    case BACKLOG_BYTES:
        return ppi_peer_is_lost(peer) ? 0 : ppi_bytes_queued(peer) + ppi_open_frame_size(peer);
    case CALLS_PENDING:
        return ppi_calls_pending(peer);
    default:
        return ppi_access_count(peer);
    }
}

static uint64_t lane_total(const pp_port *lane, int rank, const struct ppi_connection *connection,
                           int index)
{
    if (rank < lane->job->size)
        return lane->peers[rank] ? peer_counter(lane->peers[rank], index) : 0;
    uint64_t total = 0;
    PPI_EACH_BY (struct ppi_peer, peer, &connection->lanes[lane->index].peers, connection_node)
        total += peer_counter(peer, index);
    return total;
}

pp_status pp_peer_counter(const pp_port *port, int peer, const char *name, uint64_t *value)
{
    static const char *const names[PEER_COUNTERS] = {
        "bytes_sent", "bytes_received", "backlog_bytes", "calls_pending", "accesses_pending"};
    if (!name || !value || !knows(port, peer))
        return ppi_fail(PP_ERR_ARGUMENT, "pp_peer_counter needs a started port, one of its peers, "
                                         "a name and a place for the value");
    int index = 0;
    while (index < PEER_COUNTERS && strcmp(name, names[index]) != 0)
        index++;
    if (index == PEER_COUNTERS)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_peer_counter: a peer has no counter '%.200s'", name);
    struct ppi_job *job = port->job;
    struct ppi_connection *connection = peer < job->size ? NULL : ppi_connection_find(job, peer);
    if (peer >= job->size && !connection)
        return ppi_connection_fail(job, peer);
    *value = 0;
    for (int i = 0; i < job->lane_count; i++) {
        ppi_lock(job->lanes[i]);
        *value += lane_total(job->lanes[i], peer, connection, index);
        ppi_unlock_quietly(job->lanes[i]);
    }
    if (connection)
        ppi_connection_release(connection);
    return PP_OK;
}
