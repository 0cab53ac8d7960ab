/* Writes the error messages about a peer, and keeps a stalled peer scheduled. */
#include "core/state/peer.h"

#include <string.h>

void ppi_peer_set_reason(struct ppi_peer *peer, const char *reason)
{
    if (peer->state >= PPI_PEER_DRAINING || reason == peer->reason)
        return;
    free(peer->reason);
    peer->reason = strdup(reason);
}

pp_status ppi_describe_failure(const struct ppi_peer *peer, pp_status status,
                               struct ppi_error *error)
{
    assert(status != PP_OK);
    if (status == peer->failure || status == PP_ERR_PEER_LOST)
        return ppi_fail_with(error, status, "%s %d is lost: %s", ppi_peer_noun(peer), peer->rank,
                             peer->state == PPI_PEER_LEAVING ? "this port is disconnecting from it"
                             : peer->reason                  ? peer->reason
                                                             : pp_strerror(status));
    if (status == PP_ERR_ACCESS)
        return ppi_fail_with(error, status,
                             "%s %d has no such region; it was revoked, or the pp_remote is of "
                             "another job",
                             ppi_peer_noun(peer), peer->rank);
    const char *reason = status == PP_ERR_LIMIT    ? "it is over that rank's max_parcel_size"
                         : status == PP_ERR_MEMORY ? "that rank has no memory for it"
                                                   : "its placer declined it";
    return ppi_fail_with(error, status, "%s %d did not take a transfer: %s", ppi_peer_noun(peer),
                         peer->rank, reason);
}

void ppi_peer_stall(struct ppi_peer *peer, uint64_t time)
{
    ppi_assert_locked(peer->lane);
    peer->needs_progress = true;
    peer->wake_at = ppi_min(peer->wake_at, time);
    ppi_list_add_once(&peer->lane->stalled, &peer->work_node);
}
