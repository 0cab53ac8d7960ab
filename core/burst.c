/* Opens and seals the frame that a burst fills, and tells a pause from a burst. */
#include "core/burst.h"

#include "core/units.h"

/* Ten times what a send costs on tcp, so that sending at once takes a tenth of the time at most. */
#define PAUSE (50 * PPI_MICROSECOND)

/* Even the cheap clock costs more than joining a frame. So only the first few parcels that wait
 * look at it, and any later one belongs to the burst however late it is. */
enum { WATCHED_PARCELS = 4 };

static bool has_paused(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    if (peer->burst.frame)
        return peer->burst.watched > 0 && lane->waiter->ops->tick() != peer->burst.tick;
    uint64_t earlier = lane->last_send;
    lane->last_send = ppi_now(lane);
    return lane->last_send - earlier > PAUSE;
}

bool ppi_burst_is_urgent(struct ppi_peer *peer, size_t content)
{
    pp_port *lane = peer->lane;
    if (!lane->job->settings.coalesce || content > PPI_MAX_SMALL / 2 ||
        (!peer->burst.frame && ppi_burst_is_over(peer)))
        return true;
    if (!has_paused(peer))
        return false;
    lane->burst++;
    return true;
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
    /* Even with coalesce=off, a callback's backlog shares frames: it could not leave anyway. */
    if (peer->burst.frame && (ppi_outbox_is_open(&peer->outbox) ||
                              (!peer->lane->job->settings.coalesce && !ppi_running_lane)))
        ppi_burst_seal(peer);
}

void ppi_burst_discard(struct ppi_peer *peer)
{
    if (peer->burst.frame)
        ppi_frame_free(take_frame(&peer->burst));
}

static bool open_frame(struct ppi_peer *peer)
{
    struct ppi_burst *burst = &peer->burst;
    burst->watched = burst->frame ? 0 : WATCHED_PARCELS;
    burst->tick = peer->lane->waiter->ops->tick();
    ppi_burst_seal(peer);
    burst->frame = ppi_frame_new(peer, PPI_FRAME_PARCELS, PPI_FRAME_SIZE);
    if (!burst->frame)
        return false;
    burst->cursor = burst->frame->bytes + burst->frame->size;
    ppi_peer_attend_outbox(peer);
    return true;
}

static uint8_t *end_of_frame(const struct ppi_burst *burst)
{
    return burst->frame->bytes + PPI_FRAME_SIZE;
}

void *ppi_burst_add_record(struct ppi_peer *peer, struct ppi_record record, size_t content)
{
    struct ppi_burst *burst = &peer->burst;
    if (burst->frame && (size_t)(end_of_frame(burst) - burst->cursor) >= sizeof record + content)
        burst->watched -= burst->watched > 0;
    else if (!open_frame(peer))
        return NULL;
    ppi_burst_begin_record(burst, record, PPI_NO_RUN);
    void *place = ppi_burst_claim(burst, content);
    /* To pp_send's fast path a watched frame seems full, which brings the next parcel here. */
    burst->end = burst->watched ? burst->cursor : end_of_frame(burst);
    return place;
}
