/* Counts the bytes of replies that wait for each peer, and decides when they are backed up.
 *
 * A peer may have a credit window of them, and more while its lane has few in all. So a moderate
 * burst of calls is never throttled, and many peers that stop cost a window and one reply each. */
#include "core/link/throttle.h"

#include "base/units.h"

enum { LANE_ALLOWANCE = 16 * PPI_MIB };

/* Throttling must begin well before a callback's send would be refused. */
static uint64_t within_backlog(const pp_port *lane, uint64_t allowance)
{
    return ppi_min(allowance, lane->job->settings.max_backlog / 4);
}

bool ppi_replies_exceed_allowance(const struct ppi_peer *peer)
{
    const pp_port *lane = peer->lane;
    const struct ppi_replies *replies = &peer->replies;
    /* A handler may send much and reply with little, so all that waits for the peer counts. */
    const uint64_t waiting = ppi_max(replies->bytes, ppi_bytes_queued(peer)) + replies->relayed;
    /* The replies to a lost peer are dropped, so its last calls need not wait. */
    return waiting > within_backlog(lane, (uint64_t)peer->receipt.window * PPI_FRAME_SIZE) &&
           lane->reply_bytes - replies->bytes + waiting > within_backlog(lane, LANE_ALLOWANCE) &&
           !ppi_peer_is_off(peer);
}

void ppi_replies_add(struct ppi_peer *peer, uint64_t bytes)
{
    peer->replies.bytes += bytes;
    peer->lane->reply_bytes += bytes;
}

void ppi_replies_remove(struct ppi_peer *peer, uint64_t bytes)
{
    assert(bytes <= peer->replies.bytes);
    peer->replies.bytes -= bytes;
    peer->lane->reply_bytes -= bytes;
    if (peer->replies.awaits_room)
        ppi_peer_attend_outbox(peer);
    ppi_throttle_review(peer);
}

void ppi_throttle_review(struct ppi_peer *peer)
{
    if (peer->inbox.is_throttling && !ppi_replies_are_backed_up(peer))
        ppi_peer_attend(peer);
}
