/* Sends a roster as a collective message, and waits for one. */
#include "core/collectives/roster_exchange.h"

#include "core/collectives/message.h"
#include "core/link/burst.h"
#include "core/link/routes/link_setup.h"
#include "core/parcels/send/submit.h"

static struct ppi_collective_message *find_roster(const struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_collective_message, message, &peer->lane->collectives.rosters)
        if (message->source == peer->rank)
            return message;
    return NULL;
}

static bool must_give_up(void *context)
{
    const pp_port *lane = context;
    return lane->collectives_have_expired || ppi_is_interrupted(lane->job->start_interrupt);
}

static pp_status fail(const struct ppi_peer *peer)
{
    return ppi_is_interrupted(peer->lane->job->start_interrupt)
               ? ppi_fail(PP_ERR_CANCELED, "pp_start was interrupted")
               : ppi_peer_fail(peer->collectives.has_departed || ppi_peer_is_lost(peer)
                                   ? peer
                                   : peer->lane->first_lost);
}

static void note_sent(pp_port *lane, pp_status status, void *user)
{
    (void)user;
    lane->collectives.roster_status = status;
}

static bool is_sent_or_failed(void *context)
{
    const struct ppi_peer *peer = context;
    return (peer->lane->collectives.roster_status != PP_AGAIN && ppi_outbox_is_drained(peer)) ||
           must_give_up(peer->lane);
}

/* The roster is part of the body, so a large one is fetched by rendezvous and needs no placer. */
static pp_status submit(struct ppi_peer *peer, pp_chunk roster)
{
    const struct ppi_envelope envelope = {.kind = PPI_MESSAGE_ROSTER};
    const size_t size = sizeof envelope + roster.size;
    uint8_t *body = ppi_pool_take(&peer->lane->pool, size);
    if (!body)
        return ppi_out_of_memory("the list of actions");
    memcpy(mempcpy(body, &envelope, sizeof envelope), roster.data, roster.size);
    const struct ppi_outgoing message = {PPI_COLLECTIVE, PPI_COLLECTIVE, body, size,
                                         .payload_size = size};
    const pp_status status = ppi_submit(peer, &message, (pp_done){note_sent, NULL});
    ppi_pool_give(&peer->lane->pool, body, size);
    ppi_count(peer->lane, PPI_COLLECTIVE_MESSAGES_SENT, 1);
    ppi_count(peer->lane, PPI_COLLECTIVE_BYTES, roster.size);
    return status;
}

pp_status ppi_roster_send(pp_port *lane, int rank, pp_chunk roster)
{
    struct ppi_peer *peer;
    pp_status status = ppi_peer_connect(lane, rank, &peer);
    lane->collectives.roster_status = PP_AGAIN;
    if (status == PP_OK)
        status = submit(peer, roster);
    if (status != PP_OK)
        return status;
    ppi_flush_begin(peer);
    ppi_block(lane, (struct ppi_wait_reason){"pp_start", peer}, is_sent_or_failed, peer);
    status = lane->collectives.roster_status;
    if (status == PP_AGAIN || (status == PP_OK && ppi_outbox_has_collective(&peer->outbox)))
        return fail(peer);
    return status == PP_OK ? PP_OK : ppi_describe_failure(peer, status, ppi_thread_error());
}

static bool is_received_or_failed(void *context)
{
    const struct ppi_peer *peer = context;
    return find_roster(peer) || peer->collectives.has_departed || must_give_up(peer->lane);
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

/* A rank whose start fails soon ends, and a rank that saw that end first would name the wrong rank.
 * So each rank stays while the failure detector tells every rank of the first loss. */
pp_status ppi_roster_fail_for_loss(pp_port *lane)
{
    ppi_block(lane, (struct ppi_wait_reason){"pp_start", lane->first_lost}, must_give_up, lane);
    return ppi_peer_fail(lane->first_lost);
}
