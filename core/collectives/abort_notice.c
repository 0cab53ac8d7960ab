/* Sends an abort notice to every rank that may be waiting for this rank in a collective: its
 * partners in recursive doubling, and its two neighbours in the ring. Each of those ranks aborts in
 * turn, so the failure also reaches ranks that have no link to the lost rank. */
#include "core/collectives/abort_notice.h"

#include "core/collectives/failure.h"
#include "core/collectives/recursive_doubling.h"
#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/link_setup.h"

struct neighbours {
    struct ppi_peer *peers[PPI_MAX_PARTNERS + 2];
    int count;
};

/* Sends the notice, unless the rank is already in `told`. */
static void notify(struct neighbours *told, pp_port *lane, int rank,
                   const struct ppi_envelope *notice)
{
    struct ppi_peer *peer;
    if (rank == lane->job->rank || ppi_peer_connect(lane, rank, &peer) != PP_OK)
        return;
    for (int i = 0; i < told->count; i++)
        if (told->peers[i] == peer)
            return;
    told->peers[told->count++] = peer;
    if (ppi_collective_post(peer, notice, NULL, 0) != PP_OK)
        ppi_peer_lose_for_memory(peer);
}

/* A rank that has aborted too may have left the library. It then returns no credit, so a notice
 * to that rank might never be sent, and must not be waited for. */
static bool needs_no_notice(const struct ppi_peer *peer)
{
    const struct ppi_envelope *theirs = ppi_abort_notice_from(peer->lane, peer->rank);
    return peer->goodbyes & PPI_GOODBYE_RECEIVED || (theirs && !theirs->awaits_answer);
}

static bool all_are_notified(void *context)
{
    const struct neighbours *told = context;
    for (int i = 0; i < told->count; i++)
        if (!ppi_outbox_is_drained(told->peers[i]) && !needs_no_notice(told->peers[i]))
            return false;
    return true;
}

void ppi_send_abort_notices(const struct ppi_collective *collective, bool awaits_previous)
{
    pp_port *lane = collective->lane;
    const int rank = lane->job->rank, ranks = lane->job->size;
    lane->collectives.has_aborted = true;
    struct ppi_envelope notice = {.tag = collective->envelope.tag, .kind = PPI_MESSAGE_ABORT};
    notice.failed_rank = (uint32_t)lane->collectives.failed_rank;

    struct neighbours told = {0};
    notice.awaits_answer = awaits_previous;
    notify(&told, lane, (rank + ranks - 1) % ranks, &notice);
    notice.awaits_answer = false;
    notify(&told, lane, (rank + 1) % ranks, &notice);
    int partners[PPI_MAX_PARTNERS];
    for (int i = ppi_doubling_partners(lane->job, partners); i-- > 0;)
        notify(&told, lane, partners[i], &notice);
    /* An interrupted call returns now, and leaves the notices to the background thread. */
    if (!ppi_is_interrupted(lane->collectives.interrupt))
        ppi_block(lane, ppi_collective_wait_reason(lane, NULL), all_are_notified, &told);
}

/* With the peer's notice in the unexpected queue, this rank's collective would fail before it sent
 * any data, so the answer is safe to give now. The answer cannot wait for that collective, because
 * a program that has heard of the loss may never call it. */
void ppi_answer_abort_notice(struct ppi_peer *peer, const struct ppi_envelope *theirs)
{
    pp_port *lane = peer->lane;
    if (!theirs->awaits_answer || ppi_is_before(theirs->tag, lane->collectives.next_tag) ||
        peer->goodbyes & PPI_GOODBYE_SENT)
        return;
    struct ppi_envelope answer = *theirs;
    answer.awaits_answer = false;
    notify(&(struct neighbours){0}, lane, peer->rank, &answer);
}
