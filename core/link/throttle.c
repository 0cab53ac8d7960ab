/* Counts the bytes of replies that wait for each peer, and decides when they are backed up.
 *
 * A peer may have one credit window of waiting replies, and more while its lane has few in all. So
 * a moderate burst of calls is never throttled, and each peer that stops receiving costs only a
 * window and one reply. */
#include "core/link/throttle.h"

enum { LANE_ALLOWANCE = 16 * PPI_MIB };

/* Throttling must begin well before a callback's send would be refused. */
static uint64_t within_backlog(const pp_port *lane, uint64_t allowance)
{
    return ppi_min(allowance, lane->job->settings.max_backlog / 4);
}

bool ppi_replies_exceed_allowance(const struct ppi_peer *peer)
{
    const pp_port *lane = peer->lane;
    const struct ppi_throttle *throttle = &peer->throttle;
    /* A handler may send much and reply with little, so every byte queued for the peer counts. */
    const uint64_t waiting =
        ppi_max(throttle->reply_bytes, ppi_bytes_queued(peer)) + throttle->relayed_bytes;
    /* The replies to a lost peer are dropped, so its last calls need not wait. */
    return waiting >
               within_backlog(lane, (uint64_t)peer->lane->job->credit_window * PPI_FRAME_SIZE) &&
           lane->reply_bytes - throttle->reply_bytes + waiting >
               within_backlog(lane, LANE_ALLOWANCE) &&
           ppi_peer_is_active(peer);
}

void ppi_replies_add(struct ppi_peer *peer, uint64_t bytes)
{
    peer->throttle.reply_bytes += bytes;
    peer->lane->reply_bytes += bytes;
}

void ppi_replies_remove(struct ppi_peer *peer, uint64_t bytes)
{
    assert(bytes <= peer->throttle.reply_bytes);
    peer->throttle.reply_bytes -= bytes;
    peer->lane->reply_bytes -= bytes;
    if (peer->awaits_reply_room)
        ppi_peer_schedule_outbox(peer);
    ppi_throttle_review(peer);
}

void ppi_throttle_review(struct ppi_peer *peer)
{
    if (ppi_is_holding_calls(peer) && !ppi_replies_are_backed_up(peer))
        ppi_peer_schedule(peer);
}
