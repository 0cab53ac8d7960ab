/* Detects that a collective cannot finish, and words the error. */
#include "core/collectives/failure.h"
#include "core/link/routes/link_setup.h"

#include "base/error.h"
#include "core/link/peer_loss.h"

bool ppi_has_left_collectives(const struct ppi_peer *peer)
{
    return ppi_peer_is_lost(peer) || peer->goodbyes & PPI_GOODBYE_RECEIVED;
}

pp_status ppi_collective_fail_gone(const struct ppi_peer *peer)
{
    peer->lane->collectives.failed_rank = peer->rank;
    /* A draining peer is not yet lost, but has sent no GOODBYE either. */
    if (ppi_peer_is_lost(peer) || !(peer->goodbyes & PPI_GOODBYE_RECEIVED))
        return ppi_peer_fail(peer);
    return ppi_fail(PP_ERR_PEER_LOST,
                    "rank %d closed its port while this rank was in a collective; every rank must "
                    "call the same ones, in one order",
                    peer->rank);
}

pp_status ppi_collective_fail_malformed(struct ppi_peer *peer)
{
    ppi_peer_lose(peer, PP_ERR_PROVIDER, "it sent a malformed collective message");
    return ppi_collective_fail_gone(peer);
}

pp_status ppi_collective_fail_for(pp_port *lane, int failed_rank)
{
    const struct ppi_peer *peer = lane->peers[failed_rank];
    if (peer && ppi_has_left_collectives(peer))
        return ppi_collective_fail_gone(peer);
    lane->collectives.failed_rank = failed_rank;
    return ppi_fail(PP_ERR_PEER_LOST,
                    "rank %d is lost to the collectives: it ended, closed its port, or failed in "
                    "the middle of one",
                    failed_rank);
}

pp_status ppi_collective_connect(pp_port *lane, int rank, struct ppi_peer **peer)
{
    pp_status status = ppi_peer_connect(lane, rank, peer);
    return status != PP_OK && lane->peers[rank] ? ppi_collective_fail_gone(lane->peers[rank])
                                                : status;
}

const struct ppi_envelope *ppi_abort_notice_from(const pp_port *lane, int rank)
{
    PPI_EACH (struct ppi_collective_message, message, &lane->collectives.unexpected)
        if (message->envelope.kind == PPI_MESSAGE_ABORT && message->source == rank)
            return &message->envelope;
    return NULL;
}

/* Ignores the notice of a later collective, because its sender has done its part in this one. */
static const struct ppi_envelope *notice_for(const struct ppi_collective *collective)
{
    PPI_EACH (struct ppi_collective_message, message, &collective->lane->collectives.unexpected)
        if (message->envelope.kind == PPI_MESSAGE_ABORT &&
            !ppi_is_before(collective->envelope.tag, message->envelope.tag))
            return &message->envelope;
    return NULL;
}

bool ppi_collective_has_failed(const struct ppi_collective *collective)
{
    const struct ppi_collectives *collectives = &collective->lane->collectives;
    return collectives->failed_peer || collective->lane->collectives_have_expired ||
           notice_for(collective) || ppi_is_interrupted(collectives->interrupt);
}

pp_status ppi_collective_check(const struct ppi_collective *collective)
{
    struct ppi_collectives *collectives = &collective->lane->collectives;
    if (ppi_is_interrupted(collectives->interrupt))
        return ppi_fail(PP_ERR_CANCELED, "%s was interrupted", collectives->caller);
    const struct ppi_envelope *notice = notice_for(collective);
    if (notice)
        return ppi_collective_fail_for(collective->lane, (int)notice->failed_rank);
    if (collective->lane->collectives_have_expired)
        return ppi_collective_fail_gone(collective->lane->first_lost);
    if (!collectives->failed_peer)
        return PP_OK;
    collectives->failed_rank = collectives->failed_peer->rank;
    return ppi_describe_failure(collectives->failed_peer, collectives->send_failure,
                                ppi_thread_error());
}
