/* The sending end of credit-based flow control. The outbox queues the frames for one peer, numbers
 * them, holds them until there is credit, and keeps them for retransmission. */
#pragma once

#include "core/link/credits.h"
#include "core/state/peer_routes.h"
#include "core/state/threads/sleep.h"

/* Describes the express records of a frame: see records.h. */
struct ppi_frame_content {
    uint32_t reply_bytes;
    bool has_collective_message;
    bool is_all_express;
};

struct ppi_frame {
    struct ppi_list node;
    struct ppi_list express_node; /* Used while the frame is queued with express records. */
    struct ppi_operation operation;
    struct ppi_peer *peer;
    struct ppi_zero_copy *zero_copy; /* Or NULL. */
    uint32_t capacity, size;         /* Both include the header and zero-copy bytes. */
    uint32_t position;               /* The total cost of the frames queued before this one. */
    struct ppi_frame_content content;
    enum ppi_frame_kind kind;
    bool is_posted;  /* A rail is reading the frame. */
    bool is_backlog; /* A callback queued the frame, which has not left yet. */
    bool is_done;    /* The frame is freed once it is no longer posted. */
    _Alignas(16) uint8_t bytes[];
};

/* Returns a frame that holds only room for the header, or NULL if memory has run out. */
struct ppi_frame *ppi_frame_new(struct ppi_peer *peer, enum ppi_frame_kind kind, size_t capacity);
/* If a rail is still reading the frame, the memory is freed when that send completes. */
void ppi_frame_free(struct ppi_frame *frame);
void ppi_frames_free(struct ppi_list *frames);

/* Notes that `size` bytes of a frame that is not queued yet belong to a parcel of this action. */
static inline void ppi_frame_note(struct ppi_frame *frame, pp_action action, size_t size)
{
    if (action == PPI_REPLY)
        frame->content.reply_bytes += (uint32_t)size;
    else if (action == PPI_COLLECTIVE)
        frame->content.has_collective_message = true;
}

static inline bool ppi_frame_has_express(const struct ppi_frame *frame)
{
    return frame->content.reply_bytes > 0 || frame->content.has_collective_message;
}

void ppi_outbox_init(struct ppi_outbox *outbox);
/* Sends frames on this link from now on, beginning with all unacknowledged frames. `link` may be
 * NULL. */
void ppi_outbox_use_link(struct ppi_peer *peer, struct ppi_link *link);
/* Frees every frame, for a lost peer. */
void ppi_outbox_discard(struct ppi_peer *peer);

/* Takes ownership of a PARCELS or PIECE frame, and sends the frame now if it can leave. */
void ppi_outbox_add(struct ppi_peer *peer, struct ppi_frame *frame);
/* Queues a control message. It needs no credit, and leaves when the peer next makes progress, ahead
 * of any queued parcels. */
void ppi_outbox_add_control(struct ppi_peer *peer, const struct ppi_control *control);
/* Reserves room for a control message of another size, which the caller writes. Returns NULL if the
 * peer is lost. */
void *ppi_outbox_claim_control(struct ppi_peer *peer, size_t size);

/* Whether a control message of this size would join the last queued control frame. */
static inline bool ppi_outbox_has_control_room(const struct ppi_outbox *outbox, size_t size)
{
    const struct ppi_frame *frame = ppi_list_last(&outbox->control);
    return frame && frame->size + size <= frame->capacity;
}

/* Like ppi_outbox_send_parts, for a control frame. */
bool ppi_outbox_send_control_parts(struct ppi_peer *peer, void *front, size_t front_size,
                                   const void *back, size_t back_size);

/* Sends all frames that can leave: retransmissions, then control frames, then parcels. */
void ppi_outbox_transmit(struct ppi_peer *peer);
/* Lists a queued frame that has express records, ahead of `successor`, and counts the records. */
void ppi_outbox_enter_express(struct ppi_frame *frame, struct ppi_list *successor);
/* Undoes ppi_outbox_enter_express. Does nothing to a frame with no express records. */
void ppi_outbox_leave_express(struct ppi_frame *frame);
/* Sends a bare ACK frame, if an acknowledgement is due and no frame has piggybacked it. */
void ppi_outbox_acknowledge(struct ppi_peer *peer);
void ppi_outbox_free_acknowledged(struct ppi_outbox *outbox);

/* If `is_needed`, asks the peer to acknowledge all frames that have left. ppi_outbox_is_confirmed
 * turns true once the peer has done so, or at once if not `is_needed`. */
void ppi_outbox_confirm(struct ppi_peer *peer, bool is_needed);
/* Adds what the frames are waiting for to a line that explains a lane's wait. */
void ppi_outbox_explain(const struct ppi_outbox *outbox, bool has_open_frame,
                        struct ppi_line *needs);

/* The link that carries the peer's frames, or NULL. */
static inline struct ppi_link *ppi_frame_link(const struct ppi_peer *peer)
{
    return peer->outbox.link;
}

/* The total cost of the frames that have left. */
static inline uint32_t ppi_outbox_spent(const struct ppi_outbox *outbox)
{
    return outbox->spent;
}

/* The total cost of the frames that have been queued, whether or not they have left. */
static inline uint32_t ppi_outbox_queued(const struct ppi_outbox *outbox)
{
    return outbox->queued;
}

/* The cost of the queued frames of parcels that have yet to leave. */
static inline uint32_t ppi_outbox_unsent(const struct ppi_outbox *outbox)
{
    return outbox->queued - outbox->spent;
}

/* The peer has acknowledged all frames before this sequence number. */
static inline uint32_t ppi_outbox_acknowledged(const struct ppi_outbox *outbox)
{
    return outbox->acknowledged;
}

/* Whether frames that have left are kept for retransmission. */
static inline bool ppi_outbox_awaits_ack(const struct ppi_outbox *outbox)
{
    return outbox->unacknowledged_bytes > 0;
}

/* The bytes that only the peer's reading and acknowledging will free, and no credit of ours bounds.
 */
static inline uint64_t ppi_outbox_unread(const struct ppi_outbox *outbox)
{
    return outbox->unacknowledged_bytes + outbox->control_bytes;
}

/* The sequence number that follows the frames which have left, and the last ACK_REQUEST. */
static inline uint32_t ppi_outbox_next_sequence(const struct ppi_outbox *outbox)
{
    const bool is_request_queued =
        !ppi_list_is_empty(&outbox->control) && ppi_is_before(outbox->sequence, outbox->flush_to);
    return is_request_queued ? outbox->flush_to : outbox->sequence;
}

static inline bool ppi_outbox_is_confirmed(const struct ppi_outbox *outbox)
{
    return !ppi_is_before(outbox->acknowledged, outbox->flush_to);
}

/* Whether a collective message is queued. This stays true if the peer is lost before the message
 * leaves. */
static inline bool ppi_outbox_has_collective(const struct ppi_outbox *outbox)
{
    return outbox->collective_frames > 0;
}

static inline bool ppi_outbox_is_empty(const struct ppi_outbox *outbox)
{
    return outbox->queued == outbox->spent && ppi_list_is_empty(&outbox->control) &&
           ppi_list_is_empty(&outbox->retransmit);
}

/* Returns the total cost up to which all frames have left. That is less than ppi_outbox_spent if
 * express frames have left out of order. */
static inline uint32_t ppi_outbox_departed(const struct ppi_outbox *outbox)
{
    return ppi_list_is_empty(&outbox->parcels)
               ? outbox->spent - outbox->overtaking
               : PPI_OWNER(outbox->parcels.next, struct ppi_frame, node)->position;
}

/* Whether all frames up to that total cost have left. */
static inline bool ppi_outbox_has_departed(const struct ppi_outbox *outbox, uint32_t cost)
{
    return !ppi_is_before(ppi_outbox_departed(outbox), cost);
}

/* Whether all queued frames with collective messages have left, or never will. */
static inline bool ppi_outbox_is_drained(const struct ppi_peer *peer)
{
    return peer->outbox.collective_frames == 0 || ppi_peer_is_lost(peer);
}

/* An outbox with more unsent credits' worth than this is backed up, and senders should wait. */
enum { PPI_SLACK_FRAMES = 16 };
static inline bool ppi_outbox_is_backed_up(const struct ppi_outbox *outbox)
{
    return ppi_outbox_unsent(outbox) > PPI_SLACK_FRAMES;
}

/* Whether a frame added now would leave now, room on the link permitting. */
static inline bool ppi_outbox_is_open(const struct ppi_outbox *outbox)
{
    return outbox->link && ppi_is_before(outbox->spent, outbox->credit) &&
           ppi_outbox_is_empty(outbox);
}

static inline void ppi_outbox_note_first_send(struct ppi_peer *peer, enum ppi_frame_kind kind,
                                              size_t size)
{
    peer->outbox.sequence++;
    peer->bytes_sent += size;
    if (kind == PPI_FRAME_CONTROL) {
        ppi_count(peer->lane, PPI_CONTROL_FRAMES_SENT, 1);
        return;
    }
    peer->outbox.spent += ppi_cost(size);
    ppi_count(peer->lane, PPI_FRAMES_SENT, 1);
    ppi_add_to_counter(&peer->outbox.link->rail->frame_bytes, size);
    if (PPI_UNLIKELY(size > PPI_FRAME_SIZE))
        ppi_count(peer->lane, PPI_EXTRA_CREDITS, ppi_cost(size) - 1);
}

/* Sends a frame from two parts without building it, on a lossless link with nothing queued. `front`
 * begins with room for the header. Returns false if nothing was sent. */
static inline bool ppi_outbox_send_parts(struct ppi_peer *peer, enum ppi_frame_kind kind,
                                         void *front, size_t front_size, const void *back,
                                         size_t back_size)
{
    struct ppi_outbox *outbox = &peer->outbox;
    if (!ppi_outbox_is_open(outbox) || !outbox->link->rail->caps.lossless)
        return false;
    *(struct ppi_header *)front = ppi_credits_header(&peer->credits, kind, outbox->sequence);
    if (!outbox->link->rail->ops->send_parts(outbox->link, front, front_size, back, back_size))
        return false;
    outbox->queued += ppi_cost(front_size + back_size);
    ppi_credits_note_sent(&peer->credits, front);
    ppi_outbox_note_first_send(peer, kind, front_size + back_size);
    return true;
}

/* Sends a frame of parcels that was built in the link's slot, all but its header. The outbox must
 * be open. */
static inline void ppi_outbox_send_slot(struct ppi_peer *peer, struct ppi_header *slot, size_t size)
{
    struct ppi_outbox *outbox = &peer->outbox;
    assert(ppi_outbox_is_open(outbox) && size <= PPI_SLOT_SIZE);
    /* The header is not read back from the slot, because the peer can write there too. */
    const struct ppi_header header =
        ppi_credits_header(&peer->credits, PPI_FRAME_PARCELS, outbox->sequence);
    *slot = header;
    outbox->link->rail->ops->send_slot(outbox->link, size);
    outbox->queued++;
    ppi_credits_note_sent(&peer->credits, &header);
    ppi_outbox_note_first_send(peer, PPI_FRAME_PARCELS, size);
}

/* Takes the acknowledgement and the credit that a header from the peer carries. Returns false if
 * the header acknowledges a frame that was never sent. */
static inline bool ppi_outbox_take_header(struct ppi_outbox *outbox,
                                          const struct ppi_header *header)
{
    if (PPI_UNLIKELY(ppi_is_before(outbox->sequence, header->ack)))
        return false;
    /* A header that was delayed on a failing link may be older than one that has come already. */
    if (ppi_is_before(outbox->credit, header->credit))
        outbox->credit = header->credit;
    if (ppi_is_before(outbox->acknowledged, header->ack))
        outbox->acknowledged = header->ack;
    if (PPI_UNLIKELY(ppi_outbox_awaits_ack(outbox)))
        ppi_outbox_free_acknowledged(outbox);
    return true;
}
