/* Sends a roster as a collective message, and waits for one. */
#include "core/collectives/roster_exchange.h"

#include "core/collectives/message.h"
#include "core/link/burst.h"
#include "core/link/routes/link_setup.h"

static struct ppi_collective_message *find_roster(const struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_collective_message, message, &peer->lane->collectives.rosters)
        if (message->source == peer->rank)
            return message;
    return NULL;
}

static bool has_failed(const struct ppi_peer *peer)
{
    return ppi_peer_is_lost(peer) || peer->lane->collectives_have_expired ||
           ppi_is_interrupted(peer->lane->job->start_interrupt);
}

static pp_status fail(const struct ppi_peer *peer)
{
    return ppi_is_interrupted(peer->lane->job->start_interrupt)
               ? ppi_fail(PP_ERR_CANCELED, "pp_start was interrupted")
               : ppi_peer_fail(ppi_peer_is_lost(peer) ? peer : peer->lane->first_lost);
}

static bool is_sent_or_failed(void *peer)
{
    return ppi_outbox_is_drained(peer) || has_failed(peer);
}

pp_status ppi_roster_send(pp_port *lane, int rank, pp_chunk roster)
{
    struct ppi_peer *peer;
    const pp_status status = ppi_peer_connect(lane, rank, &peer);
    if (status != PP_OK)
        return status;
    if (!ppi_collective_send(peer, &(struct ppi_envelope){.kind = PPI_MESSAGE_ROSTER}, NULL,
                             roster))
        return ppi_out_of_memory("the list of actions");
    ppi_flush_begin(peer);
    ppi_block(lane, (struct ppi_wait_reason){"pp_start", peer}, is_sent_or_failed, peer);
    return ppi_outbox_has_collective(&peer->outbox) ? fail(peer) : PP_OK;
}

static bool is_received_or_failed(void *peer)
{
    return find_roster(peer) || has_failed(peer);
}

pp_status ppi_roster_receive(pp_port *lane, int rank, struct ppi_collective_message **message)
{
    /* Without a link to the rank, its death would go unnoticed. */
    struct ppi_peer *peer = lane->peers[rank];
    const pp_status status = peer ? PP_OK : ppi_peer_connect(lane, rank, &peer);
    if (status != PP_OK)
        return status;
    ppi_block(lane, (struct ppi_wait_reason){"pp_start", peer}, is_received_or_failed, peer);
    *message = find_roster(peer);
    return *message ? PP_OK : fail(peer);
}
