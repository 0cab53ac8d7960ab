/* Asks each module whether it has work left. */
#include "core/engine/work_left.h"

#include "core/calls/pending.h"
#include "core/link/burst.h"
#include "core/memory/access.h"
#include "core/memory/revoke.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/send/offer.h"
#include "core/state/threads/postponed.h"

bool ppi_peer_has_work(const struct ppi_peer *peer, unsigned kinds)
{
    return (kinds & PPI_UNSENT_FRAMES && !ppi_peer_is_lost(peer) && ppi_has_unsent_frames(peer)) ||
           (kinds & PPI_OFFERS && ppi_offer_count(peer) > 0) ||
           (kinds & PPI_ACCESSES && ppi_has_accesses(peer)) ||
           (kinds & PPI_ARRIVALS && !ppi_inbox_is_empty(&peer->inbox)) ||
           (kinds & PPI_ZERO_COPY_SENDS && !ppi_list_is_empty(&peer->zero_copy_sends)) ||
           (kinds & PPI_CALLS && ppi_has_calls(peer)) ||
           (kinds & PPI_UNSENT_ACCESSES && !ppi_accesses_have_left(peer, ppi_last_access(peer)));
}

/* Also drops from the active list each peer that it visits and that has no transfer left. */
static bool has_active_peer_with(pp_port *lane, unsigned kinds)
{
    PPI_EACH_BY (struct ppi_peer, peer, &lane->active, active_node) {
        if (ppi_peer_has_work(peer, kinds))
            return true;
        if (!ppi_peer_has_work(peer, PPI_TRANSFERS & ~kinds))
            ppi_list_remove(&peer->active_node);
    }
    return false;
}

static bool has_due_callbacks(const pp_port *lane)
{
    return !ppi_list_is_empty(&lane->completions) || ppi_has_work_items(lane) ||
           ppi_has_postponed(lane) || ppi_has_revocations(lane);
}

bool ppi_lane_has_work(pp_port *lane, unsigned kinds, unsigned peer_kinds)
{
    ppi_assert_locked(lane);
    assert(!(peer_kinds & ~(unsigned)PPI_TRANSFERS));
    return (kinds & PPI_POSTED_OPERATIONS && lane->operations > 0) ||
           (kinds & PPI_SCHEDULED_PEERS && !ppi_list_is_empty(&lane->scheduled)) ||
           (kinds & PPI_UNREAD_INPUT && ppi_has_postponed_input(lane)) ||
           (kinds & PPI_DUE_CALLBACKS && has_due_callbacks(lane)) ||
           (kinds & PPI_CONNECTIONS && lane->connection_count > 0) ||
           (peer_kinds && has_active_peer_with(lane, peer_kinds));
}
