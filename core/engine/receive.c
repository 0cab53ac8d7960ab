/* Checks a frame's header, drops a duplicate, and gives the rest of the frame to its reader. */
#include "core/engine/receive.h"

#include "core/engine/dispatch.h"
#include "core/link/burst.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/probe.h"
#include "core/parcels/receive/deliver.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/receive/reader.h"
#include "core/state/threads/postponed.h"

/* Returns false if the header is malformed. */
static inline bool take_header(struct ppi_peer *peer, const struct ppi_header *header)
{
    if (!ppi_outbox_take_header(&peer->outbox, header))
        return false;
    /* The header may have brought the credit that these frames were waiting for. */
    if (PPI_UNLIKELY(ppi_has_unsent_frames(peer)))
        ppi_peer_schedule_outbox(peer);
    return true;
}

static inline void schedule_ack_if_due(struct ppi_peer *peer)
{
    if (PPI_UNLIKELY(ppi_credits_need_header(&peer->credits)))
        ppi_peer_schedule_outbox(peer);
}

/* ---- Frames that the background thread has left for the program ---- */

/* A postponed frame is already acknowledged, but its credits return only once it has been read. */
static void resume(struct ppi_peer *peer, const void *frame, size_t size)
{
    const struct ppi_header *header = frame;
    ppi_credits_postpone(&peer->credits, -ppi_cost(size));
    if (ppi_peer_is_lost(peer))
        return;
    if (ppi_read_parcel_frame(peer, header->source_and_kind >> PPI_RANK_BITS,
                              (const uint8_t *)(header + 1), size - sizeof *header))
        schedule_ack_if_due(peer);
    else
        ppi_reject_frame(peer);
}

static void postpone(struct ppi_peer *peer, const void *frame, size_t size)
{
    if (ppi_postpone(peer, resume, frame, size))
        ppi_credits_postpone(&peer->credits, ppi_cost(size));
    else
        ppi_peer_lose_for_memory(peer);
}

/* ---- Any frame ---- */

/* `header` is a copy of the frame's header. Returns false if the frame is malformed. */
static bool read_frame(struct ppi_peer *peer, const struct ppi_header *header, const uint8_t *frame,
                       size_t size)
{
    const enum ppi_frame_kind kind = header->source_and_kind >> PPI_RANK_BITS;
    if (!take_header(peer, header))
        return false;
    if (kind == PPI_FRAME_PROBE || kind == PPI_FRAME_ECHO)
        return ppi_probe_take(peer, kind, header->sequence);
    if (kind == PPI_FRAME_ACK || kind > PPI_FRAME_ECHO)
        return kind == PPI_FRAME_ACK;
    const enum ppi_admission admission =
        ppi_credits_admit(&peer->credits, header->sequence, kind != PPI_FRAME_CONTROL);
    if (PPI_UNLIKELY(admission != PPI_ACCEPTED))
        return admission == PPI_DUPLICATE;
    if (kind == PPI_FRAME_CONTROL)
        return ppi_dispatch_controls(peer, frame + sizeof *header, size - sizeof *header);
    if (!ppi_is_postponing(peer->lane))
        return ppi_read_parcel_frame(peer, kind, frame + sizeof *header, size - sizeof *header);
    postpone(peer, frame, size);
    return true;
}

PPI_OUT_OF_LINE void ppi_receive_any(pp_port *lane, const void *frame, size_t size, uint32_t source)
{
    /* The checks use a copy, because a rank on this host could change the frame after them. */
    struct ppi_header header;
    if (size < sizeof header)
        return;
    memcpy(&header, frame, sizeof header);
    const int claimed = (int)(header.source_and_kind & ((1U << PPI_RANK_BITS) - 1));
    struct ppi_peer *peer = source ? ppi_connected_peer(lane, (int)source, claimed)
                            : claimed < lane->job->size ? lane->peers[claimed]
                                                        : NULL;
    if (!peer || ppi_peer_is_lost(peer))
        return;
    peer->bytes_received += size;
    if (!read_frame(peer, &header, frame, size))
        ppi_reject_frame(peer);
    else if (PPI_LIKELY(!source) || !ppi_peer_lose_if_flooding(peer))
        schedule_ack_if_due(peer);
}

/* ---- The fast path, for a frame of one small parcel ---- */

/* Returns the source of a PARCELS frame that is next in sequence, has nothing queued ahead of it,
 * and arrives while handlers may run. Returns NULL for any other frame. */
static inline struct ppi_peer *fast_path_source(const pp_port *lane,
                                                const struct ppi_header *header, uint32_t source)
{
    /* Any other kind of frame leaves high bits set, and so is no rank and no lane. */
    const uint32_t claimed = header->source_and_kind ^ (uint32_t)PPI_FRAME_PARCELS << PPI_RANK_BITS;
    struct ppi_peer *peer = NULL;
    if (PPI_LIKELY(source == 0))
        peer = PPI_LIKELY(claimed < lane->reachable) ? lane->peers[claimed] : NULL;
    else if ((peer = ppi_connected_peer(lane, (int)source, PPI_SENDING_LANE)) &&
             (claimed != peer->their_lane || peer->is_early))
        return NULL;
    return PPI_LIKELY(peer && !ppi_peer_is_lost(peer) &&
                      ppi_credits_expect(&peer->credits, header->sequence) &&
                      ppi_inbox_is_clear(&peer->inbox))
               ? peer
               : NULL;
}

/* Whether content of this size, with some or none of its padding, fills the `left` bytes. */
static inline bool ends_frame(size_t size, size_t left)
{
    return PPI_LIKELY(left - size < PPI_ALIGNMENT && left <= PPI_MAX_SMALL);
}

static inline void accept_frame(struct ppi_peer *peer, size_t size)
{
    ppi_credits_accept(&peer->credits);
    peer->bytes_received += size;
}

static inline void finish_frame(struct ppi_peer *peer)
{
    ppi_credits_consume(&peer->credits, 1);
    schedule_ack_if_due(peer);
}

static PPI_OUT_OF_LINE void receive_parcel(struct ppi_peer *peer, const struct ppi_action *action,
                                           size_t size, const uint8_t *body)
{
    ppi_deliver_run(peer, action, (struct ppi_record){.size = (uint16_t)size, .count = 1}, body);
    finish_frame(peer);
}

static PPI_OUT_OF_LINE void receive_call(struct ppi_peer *peer, const struct ppi_action *action,
                                         size_t size, const uint8_t *content)
{
    ppi_deliver_call(peer, action, size, content);
    finish_frame(peer);
}

void ppi_receive(pp_port *lane, const void *frame, size_t size, uint32_t source)
{
    assert(!ppi_is_postponing(lane));
    const struct ppi_header *header = frame;
    const size_t front_size = sizeof *header + sizeof(struct ppi_record);
    struct ppi_peer *peer =
        PPI_LIKELY(size >= front_size) ? fast_path_source(lane, header, source) : NULL;
    if (PPI_UNLIKELY(!peer || ppi_outbox_awaits_ack(&peer->outbox))) {
        ppi_receive_any(lane, frame, size, source);
        return;
    }
    /* Read the record once, because a rank on this host could change it after the checks. */
    const struct ppi_record record = ppi_record_of(*(const volatile uint64_t *)(header + 1));
    const struct ppi_actions *actions = &lane->job->actions;
    const uint32_t number = record.action & ~PPI_WITH_CALL;
    if (PPI_UNLIKELY(record.count != 1 || number >= actions->numbered ||
                     !ends_frame(ppi_call_size(record) + record.size, size - front_size) ||
                     ppi_waits_for_queue(peer, actions->by_number[number]) ||
                     !take_header(peer, header))) {
        ppi_receive_any(lane, frame, size, source);
        return;
    }

    const uint8_t *content = (const uint8_t *)frame + front_size;
    if (PPI_LIKELY(!(record.action & PPI_WITH_CALL))) {
        accept_frame(peer, size);
        receive_parcel(peer, actions->by_number[number], record.size, content);
    } else if (PPI_LIKELY(!ppi_has_waiting_replies(peer))) {
        accept_frame(peer, size);
        receive_call(peer, actions->by_number[number], record.size, content);
    } else {
        ppi_receive_any(lane, frame, size, source);
    }
}
