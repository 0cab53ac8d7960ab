/* Coalescing, in the manner of Nagle's algorithm: the first parcel after a pause leaves at once,
 * and the parcels that follow, a burst, share frames. The frame being filled is the open frame. */
#pragma once

#include "core/link/bypass.h"

/* Call this once the peer has its routes. */
void ppi_burst_init(struct ppi_peer *peer);

/* The frame that a burst is filling, or NULL. */
static inline struct ppi_frame *ppi_open_frame(const struct ppi_peer *peer)
{
    return peer->burst.frame;
}

static inline size_t ppi_open_frame_size(const struct ppi_peer *peer)
{
    return peer->burst.frame ? (size_t)(peer->burst.run->cursor - peer->burst.frame->bytes) : 0;
}

/* Whether a frame for the peer is open, or waits for a link, a credit or room. */
static inline bool ppi_has_unsent_frames(const struct ppi_peer *peer)
{
    return ppi_outbox_unsent(&peer->outbox) > 0 || peer->burst.frame;
}

/* Whether the open frame has had only its first few parcels. */
static inline bool ppi_burst_is_new(const struct ppi_burst *burst)
{
    return burst->timed_parcels > 0;
}

/* The start of a frame that has one record. */
struct ppi_front {
    struct ppi_header header;
    uint64_t record;
};
enum { PPI_SLOT_ROOM = PPI_SLOT_SIZE - sizeof(struct ppi_front) };

/* Whether a record with this much content is short enough to wait for more records. */
static inline bool ppi_burst_may_share(const struct ppi_burst *burst, size_t content)
{
    return 2 * content + sizeof(struct ppi_front) <= burst->longest;
}

/* ---- A parcel that leaves at once ---- */

/* Whether a record with this much content should leave now, and not wait for more records. If so,
 * call ppi_burst_note_sent once the record has left. */
bool ppi_burst_is_urgent(struct ppi_peer *peer, size_t content);

static inline void ppi_burst_note_sent(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    if (!peer->burst.coalesces)
        return;
    peer->burst.number = lane->burst;
    /* The lane keeps the time, or else sending to many peers in turn would look like a pause to
     * each peer. */
    lane->last_send = lane->waiter->ops->fast_clock();
}

/* Whether the lane has made progress, or was seen to pause, since a parcel last left at once. */
static inline bool ppi_burst_is_over(const struct ppi_peer *peer)
{
    return peer->burst.number != peer->lane->burst;
}

/* What happens between these two calls does not end the program's burst. Bursts in that time take
 * numbers that the program's never reach. */
static inline uint64_t ppi_burst_suspend(pp_port *lane)
{
    const uint64_t burst = lane->burst;
    lane->burst = lane->burst_in_waits | UINT64_C(1) << 63;
    return burst;
}

static inline void ppi_burst_resume(pp_port *lane, uint64_t burst)
{
    lane->burst_in_waits = lane->burst;
    lane->burst = burst;
    lane->last_send = lane->waiter->ops->fast_clock();
}

/* Returns where up to PPI_SLOT_ROOM bytes of a record's content can be written, directly in the
 * memory that the peer polls. Returns NULL if the link has no slot, or if anything has to leave
 * first. */
static inline void *ppi_burst_slot(const struct ppi_peer *peer)
{
    const struct ppi_outbox *outbox = &peer->outbox;
    struct ppi_front *front = PPI_LIKELY(!peer->burst.frame && ppi_outbox_is_open(outbox))
                                  ? ppi_frame_link(peer)->slot
                                  : NULL;
    return PPI_LIKELY(front) ? front + 1 : NULL;
}

/* Sends the `size` bytes of content that were written to ppi_burst_slot. */
static inline void ppi_burst_send_slot(struct ppi_peer *peer, struct ppi_record record,
                                       void *content, size_t size)
{
    struct ppi_front *front = (struct ppi_front *)content - 1;
    front->record = ppi_record_word(record);
    ppi_outbox_send_slot(peer, &front->header, sizeof *front + size);
}

/* Sends an urgent small parcel without building a frame. Returns false if the link cannot copy the
 * parcel now, or if anything has to leave first. */
bool ppi_burst_send_alone(struct ppi_peer *peer, struct ppi_record record, pp_call_id call,
                          const void *body);

/* ---- Parcels that share a frame ---- */

/* The most content that one record has room for. */
static inline size_t ppi_burst_room(const struct ppi_burst *burst)
{
    return (ppi_min(burst->longest, UINT16_MAX) - sizeof(struct ppi_front)) / PPI_ALIGNMENT *
           PPI_ALIGNMENT;
}

/* Adds a record to the open frame, and returns where its content goes, or NULL if memory has run
 * out. `content` is a multiple of PPI_ALIGNMENT, and at most ppi_burst_room. */
void *ppi_burst_add_record(struct ppi_peer *peer, struct ppi_record record, size_t content);
/* Begins a run: parcels of the same action and size may join the record that was just added. */
void ppi_burst_begin_run(struct ppi_burst *burst, pp_action action, size_t size);
void ppi_burst_end_run(struct ppi_burst *burst);

/* Whether a parcel may join the run. Such a parcel is like the run's first parcel, which has passed
 * every check already. */
static inline bool ppi_run_takes(const struct ppi_run *run, pp_action action, size_t size)
{
    return PPI_LIKELY((uintptr_t)run->cursor < (uintptr_t)run->join_below &&
                      run->action == action && run->size == size);
}

/* Returns where the body and its padding go. */
static inline void *ppi_run_join(struct ppi_run *run)
{
    uint8_t *place = run->cursor;
    run->cursor += run->stride;
    return place;
}

/* Returns where the body of any small parcel of the program's goes in the open frame. Returns NULL
 * if the frame has no room, or if there was a pause. */
void *ppi_burst_try_place(struct ppi_peer *peer, pp_action action, uint32_t number, size_t size);

/* ppi_burst_add_record for a short call or reply in the middle of a burst, which needs no look at
 * the clock. Returns NULL if that is not the case. */
static inline void *ppi_burst_try_call(struct ppi_peer *peer, struct ppi_record record)
{
    struct ppi_burst *burst = &peer->burst;
    struct ppi_run *run = burst->run;
    const size_t size = sizeof record + sizeof(pp_call_id) + ppi_stride(record.size);
    if (!burst->frame || burst->timed_parcels > 0 || burst->record || !burst->coalesces ||
        (size_t)(burst->end - run->cursor) < size || ppi_bypass_is_open(peer))
        return NULL;
    ppi_frame_note(burst->frame, record.action & ~PPI_WITH_CALL, size);
    uint64_t *place = (uint64_t *)(void *)run->cursor;
    *place = ppi_record_word(record);
    run->cursor += size;
    return place + 1;
}

/* Completes the last record of the open frame, and returns the frame's size. */
size_t ppi_burst_end_records(struct ppi_burst *burst);
/* Follows ppi_burst_end_records, once `size` bytes of express records were moved out of the open
 * frame. */
void ppi_burst_shorten(struct ppi_peer *peer, size_t size);

/* Passes the open frame, if there is one, to the outbox. */
void ppi_burst_seal(struct ppi_peer *peer);
/* Seals the open frame only if the frame can leave. Until then the frame may as well fill up. */
void ppi_burst_flush(struct ppi_peer *peer);
void ppi_burst_discard(struct ppi_peer *peer);

/* Queues the open frame, and sends all frames that can leave. */
void ppi_flush_begin(struct ppi_peer *peer);
/* Sends the open frames of all peers, where they can leave. Runs no callback. */
void ppi_flush_bursts(pp_port *lane);
