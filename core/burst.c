/* Opens and seals the frame that a burst fills, and tells a pause from a burst. */
#include "core/burst.h"

#include "core/units.h"

/* Ten times what a send costs on tcp, so that sending at once takes a tenth of the time at most. */
#define PAUSE (50 * PPI_MICROSECOND)

/* The clock costs ten times what joining a frame does, so it is read only while the peer has no
 * open frame. A parcel that finds one belongs to that burst, however late it is. */
bool ppi_burst_is_urgent(struct ppi_peer *peer, size_t content)
{
    pp_port *lane = peer->lane;
    if (!lane->job->settings.coalesce || content > PPI_MAX_SMALL / 2)
        return true;
    if (peer->burst.frame)
        return false;
    if (ppi_burst_is_over(peer))
        return true;
    uint64_t now = ppi_now(lane);
    bool has_paused = now - lane->last_send > PAUSE;
    lane->last_send = now;
    lane->burst += has_paused;
    return has_paused;
}

void ppi_burst_left(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    if (!lane->job->settings.coalesce)
        return;
    /* The time is the lane's, or sending to many peers in turn would seem a pause to each. */
    lane->last_send = ppi_now(lane);
    peer->burst.number = lane->burst;
}

static struct ppi_frame *take_frame(struct ppi_burst *burst)
{
    struct ppi_frame *frame = burst->frame;
    frame->size = (uint32_t)(burst->cursor - frame->bytes);
    burst->frame = NULL;
    burst->cursor = burst->end = NULL;
    return frame;
}

void ppi_burst_seal(struct ppi_peer *peer)
{
    if (peer->burst.frame)
        ppi_outbox_add(peer, take_frame(&peer->burst));
}

void ppi_burst_flush(struct ppi_peer *peer)
{
    if (peer->burst.frame &&
        (ppi_outbox_is_open(&peer->outbox) || !peer->lane->job->settings.coalesce))
        ppi_burst_seal(peer);
}

void ppi_burst_discard(struct ppi_peer *peer)
{
    if (peer->burst.frame)
        ppi_frame_free(take_frame(&peer->burst));
}

void *ppi_burst_add_record(struct ppi_peer *peer, struct ppi_record record, size_t content)
{
    struct ppi_burst *burst = &peer->burst;
    if (!ppi_burst_fits(burst, sizeof record + content)) {
        ppi_burst_seal(peer);
        burst->frame = ppi_frame_new(peer, PPI_FRAME_PARCELS, PPI_FRAME_SIZE);
        if (!burst->frame)
            return NULL;
        burst->cursor = burst->frame->bytes + burst->frame->size;
        burst->end = burst->frame->bytes + PPI_FRAME_SIZE;
        ppi_peer_attend_outbox(peer);
    }
    ppi_burst_begin_record(burst, record, PPI_NO_RUN);
    return ppi_burst_claim(burst, content);
}
