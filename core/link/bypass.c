/* Sends express records, which are replies and collective messages, ahead of the parcels that wait
 * for credit. credits.h has the receiver's side.
 *
 * All parcels share one queue and one credit, which keeps their order and lets them share frames.
 * The sender searches its queue only when the receiver says that blocked parcels fill its window.
 * Express records are handled on arrival, so one extra window of credit is enough for them. */
#include "core/link/bypass.h"

#include "core/link/burst.h"
#include "core/link/peer_loss.h"
#include "core/link/records.h"

void ppi_bypass_take_message(struct ppi_peer *peer, const struct ppi_control *message)
{
    peer->outbox.bypass = (struct ppi_bypass_state){message->credit, message->is_open != 0,
                                                    message->is_throttling != 0};
    ppi_peer_schedule(peer);
}

/* Moves a frame to the front of the queue. An eager parcel's pieces move along, because no other
 * parcel may come between them and their announcement. */
static void move_with_pieces(struct ppi_outbox *outbox, struct ppi_frame *frame)
{
    const uint32_t position = ppi_outbox_departed(outbox);
    struct ppi_list moved;
    ppi_list_init(&moved);
    do {
        struct ppi_frame *next = ppi_list_after(&outbox->parcels, frame);
        frame->position = position;
        ppi_list_move(&moved, &frame->node);
        frame = next;
    } while (frame && frame->kind == PPI_FRAME_PIECE);
    ppi_list_splice(&outbox->parcels, &moved);
}

/* Moves the express records of a frame into a new frame, at the front of the queue. Returns the new
 * frame, or NULL if memory has run out. */
static struct ppi_frame *split(struct ppi_peer *peer, struct ppi_frame *mixed)
{
    struct ppi_outbox *outbox = &peer->outbox;
    const size_t header = sizeof(struct ppi_header);
    /* The open frame is still being filled, and is not in the queue yet. */
    const bool is_queued = mixed != ppi_open_frame(peer);
    const size_t size = is_queued ? mixed->size : ppi_burst_end_records(&peer->burst);
    struct ppi_frame *express = ppi_frame_new(peer, PPI_FRAME_PARCELS, size);
    if (!express) {
        ppi_peer_lose_for_memory(peer);
        return NULL;
    }
    const size_t moved =
        ppi_records_take_express(mixed->bytes + header, size - header, express->bytes + header);
    express->size += (uint32_t)moved;
    express->position = ppi_outbox_departed(outbox);
    express->content = mixed->content;
    express->content.is_all_express = true;
    ppi_list_prepend(&outbox->parcels, &express->node);
    ppi_outbox_enter_express(express, outbox->express.next);
    /* The total cost never falls, since the two frames together are no shorter than the
     * original. */
    outbox->queued += ppi_cost(express->size);

    if (!is_queued) {
        ppi_burst_shorten(peer, moved);
        return express;
    }
    ppi_outbox_leave_express(mixed);
    mixed->size -= (uint32_t)moved;
    outbox->queued -= ppi_cost(size);
    if (mixed->size > header) {
        outbox->queued += ppi_cost(mixed->size);
    } else {
        ppi_list_remove(&mixed->node);
        ppi_frame_free(mixed);
    }
    return express;
}

struct ppi_frame *ppi_bypass_next_frame(struct ppi_peer *peer)
{
    struct ppi_outbox *outbox = &peer->outbox;
    assert(outbox->bypass.is_open);
    if (!ppi_is_before(outbox->spent, outbox->bypass.credit))
        return NULL;
    struct ppi_list *node = ppi_list_first(&outbox->express);
    struct ppi_frame *frame =
        node ? PPI_OWNER(node, struct ppi_frame, express_node) : ppi_open_frame(peer);
    if (!frame || !ppi_frame_has_express(frame))
        return NULL;

    /* No record may leave between the pieces of an eager parcel, so the pieces go first. The
     * receiver has allocated their memory already. */
    struct ppi_frame *first = ppi_list_first(&outbox->parcels);
    if (first && first->kind == PPI_FRAME_PIECE)
        return first;
    if (!frame->content.is_all_express)
        return split(peer, frame);
    if (frame != first)
        move_with_pieces(outbox, frame);
    return frame;
}
