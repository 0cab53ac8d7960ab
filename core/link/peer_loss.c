/* Marks a peer as lost, and tells the job's table of lost ranks and the failure detector. */
#include "core/link/peer_loss.h"

#include "core/link/burst.h"
#include "core/link/connection.h"
#include "core/state/lost_ranks.h"

bool ppi_peer_is_gone(const struct ppi_peer *peer)
{
    return peer->connection ? peer->connection->state == PPI_ENDED
                            : ppi_is_gone(peer->lane->job, peer->rank);
}

static void mark_lost(struct ppi_peer *peer, pp_status failure, const char *reason)
{
    pp_port *lane = peer->lane;
    const struct ppi_job *job = lane->job;
    assert(failure != PP_OK);
    ppi_peer_set_reason(peer, reason);

    peer->state = PPI_PEER_LOST;
    peer->failure = failure;
    ppi_outbox_use_link(peer, NULL);
    ppi_burst_discard(peer);
    if (!lane->first_lost && !peer->connection)
        lane->first_lost = peer;
    if (job->phase == PPI_RUNNING)
        ppi_log(&job->log, PP_LOG_INFO, "%s %d is lost: %s", ppi_peer_noun(peer), peer->rank,
                reason);
    ppi_peer_schedule(peer);
}

/* The background thread may have postponed the peer's last parcels, which must still be handled.
 * Once the port has recorded the loss, the lane comes here again when the program has read them. */
static void mark_lost_when_read(struct ppi_peer *peer, pp_status failure, const char *reason)
{
    if (failure == PP_ERR_PEER_LOST && peer->postponed_inputs > 0 &&
        peer->lane->job->phase == PPI_RUNNING && ppi_peer_is_gone(peer)) {
        ppi_peer_set_reason(peer, reason);
        peer->state = PPI_PEER_DRAINING;
    } else {
        mark_lost(peer, failure, reason);
    }
}

static void report_loss(const struct ppi_peer *peer, pp_status failure, const char *reason)
{
    struct ppi_job *job = peer->lane->job;
    if (job->note_loss && failure != PP_ERR_BOOTSTRAP)
        job->note_loss(job->bootstrap, peer->rank,
                       failure == PP_ERR_MEMORY || failure == PP_ERR_LIMIT);
    if (job->losses.is_leaving &&
        (peer->goodbyes & PPI_GOODBYE_RECEIVED || !ppi_has_ever_had_link(peer)))
        ppi_mark_rank_departed(job, peer->rank, reason);
    else
        ppi_mark_rank_lost(job, peer->rank, reason);
}

void ppi_peer_lose(struct ppi_peer *peer, pp_status failure, const char *reason)
{
    if (ppi_peer_is_lost(peer))
        return;
    const struct ppi_job *job = peer->lane->job;
    if (peer->has_left)
        reason = peer->connection ? PPI_HAS_DISCONNECTED : "it left the job";
    if (peer->connection)
        ppi_connection_end(peer->connection, reason);
    else if ((job->phase == PPI_STARTING || job->phase == PPI_RUNNING) && peer->rank != job->rank)
        report_loss(peer, failure, reason);
    mark_lost_when_read(peer, failure, reason);
}

void ppi_peer_lose_for_memory(struct ppi_peer *peer)
{
    ppi_peer_lose(peer, PP_ERR_MEMORY, "out of memory for the traffic with it");
}

/* Control messages need no credit, and a peer chooses how much credit it gives and when it
 * acknowledges. The library never abuses that, but a connected peer may be any program. */
bool ppi_peer_lose_if_flooding(struct ppi_peer *peer)
{
    enum { RECORD_SIZE = 128 }; /* Roughly what a postponed message or a queued write takes. */
    if (!peer->connection)
        return false;
    const uint64_t records = (uint64_t)peer->postponed_inputs + peer->holds;
    if (ppi_outbox_unread(&peer->outbox) + records * RECORD_SIZE <= ppi_flood_limit(peer))
        return false;
    ppi_peer_lose(peer, PP_ERR_PROVIDER, "it keeps asking, and does not read the answers");
    return true;
}

void ppi_peer_lose_locally(struct ppi_peer *peer, const char *reason)
{
    if (!ppi_peer_is_lost(peer))
        mark_lost_when_read(peer, PP_ERR_PEER_LOST, reason);
}

void ppi_peer_cut_off(struct ppi_peer *peer, const char *reason)
{
    if (!ppi_peer_is_lost(peer))
        mark_lost(peer, PP_ERR_PEER_LOST, reason);
}
