/* Opens and seals the frames that a burst fills, and tells a pause in sending from a burst.
 *
 * Each frame of a burst is twice as long as the last, up to a limit. So a short burst takes little
 * memory, and a long burst needs few frames. */
#include "core/link/burst.h"

#include "base/units.h"
#include "core/link/bypass.h"
#include "core/link/records.h"
#include "core/state/threads/background_alarm.h"

/* A longer gap between two sends is a pause. This is ten times the cost of a send on tcp, so
 * sending each such parcel at once takes a tenth of the time at most. */
#define PAUSE (50 * PPI_MICROSECOND)

/* Even the coarse clock costs more than joining a frame. So only the first few parcels of an open
 * frame check the clock, and any later parcel belongs to the burst however late it is. */
enum { TIMED_PARCELS = 4 };

/* This many of the longest frames fit in the credit window, which bounds their memory. */
enum { FRAMES_A_WINDOW = 8 };

/* An open frame with so few bytes is not worth a send of its own. */
enum { NEARLY_EMPTY = 256 };

void ppi_burst_init(struct ppi_peer *peer)
{
    const struct ppi_job *job = peer->lane->job;
    struct ppi_burst *burst = &peer->burst;
    burst->run = peer->connection ? &peer->run : &peer->lane->runs[peer->rank];
    burst->coalesces = job->settings.coalesce;
    burst->longest = PPI_FRAME_SIZE;
    if (ppi_route_count(peer) == 0)
        return;
    const uint64_t share = (uint64_t)(job->credit_window / FRAMES_A_WINDOW) * PPI_FRAME_SIZE;
    burst->longest = (uint32_t)ppi_max(PPI_FRAME_SIZE, ppi_min(peer->piece_size, share));
    peer->small_below = ppi_min(ppi_min(PPI_MAX_SMALL, job->settings.max_parcel_size) + 1,
                                peer->rendezvous_threshold);
}

/* ---- Pauses ---- */

static bool has_ticked(const struct ppi_peer *peer)
{
    return peer->lane->waiter->ops->tick() != peer->burst.tick;
}

static bool has_paused(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    if (peer->burst.frame)
        return peer->burst.timed_parcels > 0 && has_ticked(peer);
    uint64_t earlier = lane->last_send;
    lane->last_send = lane->waiter->ops->fast_clock();
    return lane->last_send - earlier > PAUSE;
}

bool ppi_burst_is_urgent(struct ppi_peer *peer, size_t content)
{
    if (!peer->burst.coalesces || !ppi_burst_may_share(&peer->burst, content) ||
        (!peer->burst.frame && ppi_burst_is_over(peer)))
        return true;
    if (!has_paused(peer))
        return false;
    peer->lane->burst++;
    return true;
}

bool ppi_burst_send_alone(struct ppi_peer *peer, struct ppi_record record, pp_call_id call,
                          const void *body)
{
    struct {
        struct ppi_front front;
        pp_call_id call;
    } start;
    start.front.record = ppi_record_word(record);
    start.call = call;
    if (peer->burst.frame ||
        !ppi_outbox_send_parts(peer, PPI_FRAME_PARCELS, &start,
                               sizeof start.front + ppi_call_size(record), body, record.size))
        return false;
    ppi_burst_note_sent(peer);
    return true;
}

/* ---- Runs ---- */

static size_t room_left(const struct ppi_burst *burst)
{
    return (uintptr_t)burst->end - (uintptr_t)burst->run->cursor;
}

/* The record's count is written only here, which saves each joining parcel a store. */
void ppi_burst_end_run(struct ppi_burst *burst)
{
    struct ppi_run *run = burst->run;
    struct ppi_record *record = burst->record;
    const uint32_t size = record ? (uint32_t)(run->cursor - (uint8_t *)(record + 1)) : 0;
    if (size > run->stride)
        record->count = (uint16_t)(size / run->stride);
    burst->record = NULL;
    run->join_below = NULL;
}

/* While parcels must still check the clock, the run looks full to pp_send's fast path, so that the
 * next parcel takes the slow path. */
static void open_run(struct ppi_burst *burst)
{
    uint8_t *bodies = (uint8_t *)(burst->record + 1);
    const size_t most = ppi_min((size_t)(burst->end - bodies), PPI_MAX_SMALL);
    burst->run->join_below =
        burst->timed_parcels > 0 ? NULL : bodies + most - burst->run->stride + 1;
}

void ppi_burst_begin_run(struct ppi_burst *burst, pp_action action, size_t size)
{
    struct ppi_run *run = burst->run;
    run->action = action;
    run->size = size;
    run->stride = (uint32_t)ppi_stride(size);
    burst->record = (struct ppi_record *)(run->cursor - run->stride) - 1;
    open_run(burst);
}

static void *put_record(struct ppi_run *run, struct ppi_record record, size_t content)
{
    const uint64_t word = ppi_record_word(record);
    uint8_t *place = run->cursor + sizeof word;
    memcpy(run->cursor, &word, sizeof word);
    run->cursor = place + content;
    return place;
}

/* Lets a parcel join the run after a check of the clock. The few bodies that join this way are
 * short, so they cannot make the run too long. */
static PPI_OUT_OF_LINE void *try_join_timed(struct ppi_peer *peer, pp_action action, size_t size)
{
    struct ppi_burst *burst = &peer->burst;
    struct ppi_run *run = burst->run;
    if (!burst->record || run->action != action || run->size != size || size > PPI_SHORT_COPY ||
        has_ticked(peer))
        return NULL;
    burst->timed_parcels--;
    open_run(burst);
    return ppi_run_join(run);
}

void *ppi_burst_try_place(struct ppi_peer *peer, pp_action action, uint32_t number, size_t size)
{
    struct ppi_burst *burst = &peer->burst;
    const size_t stride = ppi_stride(size);
    if (PPI_UNLIKELY(room_left(burst) < sizeof(struct ppi_record) + stride))
        return NULL;
    if (PPI_UNLIKELY(burst->timed_parcels > 0))
        return try_join_timed(peer, action, size);
    ppi_burst_end_run(burst);
    void *place = put_record(burst->run, (struct ppi_record){number, (uint16_t)size, 1}, stride);
    ppi_burst_begin_run(burst, action, size);
    return place;
}

/* ---- Frames ---- */

static size_t filled(const struct ppi_burst *burst)
{
    return (size_t)(burst->run->cursor - burst->frame->bytes);
}

/* Where the link copies frames, sends the open frame without queuing it in the outbox. */
static bool send_copy(struct ppi_peer *peer)
{
    struct ppi_header header;
    ppi_burst_end_run(&peer->burst);
    ppi_note_wakeup(peer->lane);
    return ppi_outbox_send_parts(peer, PPI_FRAME_PARCELS, &header, sizeof header,
                                 peer->burst.frame->bytes + sizeof header,
                                 filled(&peer->burst) - sizeof header);
}

size_t ppi_burst_end_records(struct ppi_burst *burst)
{
    ppi_burst_end_run(burst);
    return filled(burst);
}

void ppi_burst_shorten(struct ppi_peer *peer, size_t size)
{
    struct ppi_burst *burst = &peer->burst;
    burst->run->cursor -= size;
    burst->frame->content = (struct ppi_frame_content){0};
    if (filled(burst) == sizeof(struct ppi_header))
        ppi_burst_discard(peer);
}

static struct ppi_frame *take_frame(struct ppi_burst *burst)
{
    struct ppi_frame *frame = burst->frame;
    frame->size = (uint32_t)ppi_burst_end_records(burst);
    burst->frame = NULL;
    burst->run->cursor = burst->end = NULL;
    return frame;
}

void ppi_burst_seal(struct ppi_peer *peer)
{
    if (!peer->burst.frame)
        return;
    if (send_copy(peer))
        ppi_burst_discard(peer);
    else
        ppi_outbox_add(peer, take_frame(&peer->burst));
}

void ppi_burst_flush(struct ppi_peer *peer)
{
    /* Even with coalesce=off, a callback's parcels share frames while they could not leave
     * anyway. */
    if (peer->burst.frame &&
        (ppi_outbox_is_open(&peer->outbox) || (!peer->burst.coalesces && !ppi_running_lane)))
        ppi_burst_seal(peer);
}

void ppi_flush_begin(struct ppi_peer *peer)
{
    ppi_burst_seal(peer);
    ppi_outbox_transmit(peer);
}

void ppi_flush_bursts(pp_port *lane)
{
    PPI_EACH (struct ppi_list, node, &lane->active)
        ppi_burst_flush(PPI_OWNER(node, struct ppi_peer, active_node));
    lane->burst++;
}

void ppi_burst_discard(struct ppi_peer *peer)
{
    if (peer->burst.frame)
        ppi_frame_free(take_frame(&peer->burst));
}

static void start_filling(struct ppi_burst *burst)
{
    burst->run->cursor = burst->frame->bytes + sizeof(struct ppi_header);
    burst->end = burst->frame->bytes + burst->frame->capacity;
    burst->frame->content = (struct ppi_frame_content){0};
}

static bool open_frame(struct ppi_peer *peer, size_t capacity)
{
    struct ppi_burst *burst = &peer->burst;
    burst->frame = ppi_frame_new(peer, PPI_FRAME_PARCELS, capacity);
    if (!burst->frame)
        return false;
    start_filling(burst);
    ppi_peer_schedule_outbox(peer);
    ppi_note_activity(peer);
    return true;
}

/* Returns `wanted`, or room for two records of this size if one would not fit in `wanted`. The
 * result is at most the burst's longest frame. */
static size_t capacity_for(const struct ppi_burst *burst, size_t wanted, size_t size)
{
    const size_t header = sizeof(struct ppi_header);
    return ppi_min(header + size > wanted ? header + 2 * size : wanted, burst->longest);
}

static bool open_first_frame(struct ppi_peer *peer, size_t size)
{
    peer->burst.timed_parcels = TIMED_PARCELS;
    peer->burst.tick = peer->lane->waiter->ops->tick();
    return open_frame(peer, capacity_for(&peer->burst, PPI_FRAME_SIZE, size));
}

/* Moves the few records of the open frame to a frame that has room for `size` bytes more. */
static bool enlarge_frame(struct ppi_burst *burst, size_t size)
{
    struct ppi_frame *old = burst->frame;
    struct ppi_frame *frame = ppi_frame_new(old->peer, PPI_FRAME_PARCELS, filled(burst) + size);
    if (!frame)
        return false;
    burst->run->cursor = mempcpy(frame->bytes, old->bytes, filled(burst));
    burst->end = frame->bytes + frame->capacity;
    frame->content = old->content;
    burst->frame = frame;
    ppi_frame_free(old);
    return true;
}

static bool open_next_frame(struct ppi_peer *peer, size_t size)
{
    struct ppi_burst *burst = &peer->burst;
    const uint32_t capacity = burst->frame->capacity;
    burst->timed_parcels = 0;
    if (filled(burst) <= NEARLY_EMPTY && filled(burst) + size <= burst->longest)
        return enlarge_frame(burst, size);
    if (capacity == burst->longest && send_copy(peer)) {
        start_filling(burst);
        return true;
    }
    ppi_burst_seal(peer);
    return open_frame(peer, capacity_for(burst, 2 * (size_t)capacity, size));
}

void *ppi_burst_add_record(struct ppi_peer *peer, struct ppi_record record, size_t content)
{
    struct ppi_burst *burst = &peer->burst;
    const size_t size = sizeof record + content;
    ppi_assert_locked(peer->lane);
    assert(content % PPI_ALIGNMENT == 0);
    ppi_burst_end_run(burst);
    burst->timed_parcels -= burst->timed_parcels > 0;
    if (room_left(burst) < size &&
        !(burst->frame ? open_next_frame(peer, size) : open_first_frame(peer, size)))
        return NULL;
    if (ppi_is_express(record)) {
        ppi_frame_note(burst->frame, record.action & ~PPI_WITH_CALL, size);
        ppi_bypass_schedule(peer);
    }
    uint8_t *place = put_record(burst->run, record, content);
    /* The padding is sent too, and must not leak old contents of the heap. */
    memset(place + content - PPI_ALIGNMENT, 0, PPI_ALIGNMENT);
    return place;
}
