/* pp_is_idle and pp_try_flush, which walk the list of active peers. */
#include "core/engine/pending.h"

#include "base/error.h"
#include "core/engine/flush.h"
#include "core/link/burst.h"
#include "core/parcels/inbox/inbox.h"
#include "core/state/threads/lock.h"

static bool is_sending(const struct ppi_peer *peer)
{
    return !ppi_peer_is_flushed(peer) || peer->memory.pending > 0;
}

static bool is_active(const struct ppi_peer *peer)
{
    return is_sending(peer) || !ppi_inbox_is_empty(peer);
}

static bool has_peer_that(pp_port *lane, bool (*is_sought)(const struct ppi_peer *peer))
{
    PPI_EACH (struct ppi_list, node, &lane->active) {
        const struct ppi_peer *peer = PPI_OWNER(node, struct ppi_peer, active_node);
        if (is_sought(peer))
            return true;
        if (!is_active(peer))
            ppi_list_remove(node);
    }
    return false;
}

bool ppi_has_outgoing_transfers(pp_port *lane)
{
    return lane->operations > 0 || has_peer_that(lane, is_sending);
}

bool ppi_flush_bursts(pp_port *lane)
{
    PPI_EACH (struct ppi_list, node, &lane->active)
        ppi_burst_flush(PPI_OWNER(node, struct ppi_peer, active_node));
    lane->burst++;
    return !has_peer_that(lane, ppi_peer_has_unsent_frames);
}

pp_status pp_try_flush(pp_port *port)
{
    pp_status status = ppi_require_phase(port, PPI_RUNNING, "pp_try_flush");
    if (status != PP_OK)
        return status;
    ppi_lock(port);
    if (!ppi_flush_bursts(port))
        status = ppi_fail(PP_AGAIN, "pp_try_flush: some frames wait for a link, a credit or room; "
                                    "they will leave without another call");
    return ppi_unlock_with(port, status);
}

int pp_is_idle(const pp_port *port)
{
    if (!port)
        return 1;
    pp_port *lane = port->job->lanes[port->index];
    ppi_lock(lane);
    const bool is_idle = lane->operations == 0 && ppi_list_is_empty(&lane->background.input) &&
                         !has_peer_that(lane, is_active);
    ppi_unlock(lane);
    return is_idle;
}
