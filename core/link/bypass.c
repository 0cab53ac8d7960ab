/* Opens and closes the bypass at a receiver, and takes express records out of turn at a sender.
 *
 * All parcels share one queue and one credit, which keeps their order and lets them share frames.
 * Only when the receiver says that its window is full of blocked parcels does the sender search its
 * queue. What it sends then is handled on arrival, so a second window bounds it. */
#include "core/link/bypass.h"

#include "core/link/burst.h"
#include "core/link/records.h"
#include "core/parcels/inbox/arrival.h"

/* ---- The receiver of the parcels ---- */

/* What it has overtaken holds its credits until the rest of it has come. */
static bool is_overtaking_reply_unfinished(const struct ppi_peer *peer)
{
    const struct ppi_arrival *pushing = peer->receipt.pushing;
    return pushing && pushing->action->id == PPI_REPLY && pushing != ppi_list_last(&peer->ordered);
}

/* Calls that are throttled at one end only do not count: they move on as their replies drain. */
static bool is_window_blocked(const struct ppi_peer *peer)
{
    const struct ppi_inbox *inbox = &peer->inbox;
    const bool blocks_all = inbox->blocker || is_overtaking_reply_unfinished(peer) ||
                            (inbox->is_throttling && peer->bypass.heard.is_throttling);
    /* A head that is being pushed keeps its credits until it gets more. */
    const uint32_t pushed = peer->receipt.pushing ? peer->receipt.pushing->credits : 0;
    return (blocks_all ? peer->receipt.held : inbox->deferred_credits + pushed) >=
           peer->receipt.window;
}

void ppi_bypass_update(struct ppi_peer *peer)
{
    struct ppi_bypass_state *told = &peer->bypass.told;
    const struct ppi_receipt *receipt = &peer->receipt;
    const bool is_open = is_window_blocked(peer), is_throttling = peer->inbox.is_throttling;
    /* It lies beyond any ordinary credit, so some frame beyond that comes to renew it. */
    const uint32_t credit = receipt->received + receipt->window + 1;
    if (is_open == told->is_open && is_throttling == told->is_throttling &&
        (!is_open || credit - told->credit <= receipt->window / 4))
        return;
    *told = (struct ppi_bypass_state){is_open ? credit : told->credit, is_open, is_throttling};
    peer->bypass.was_ever_opened |= is_open;
    ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_BYPASS,
                                                       .credit = told->credit,
                                                       .is_open = is_open,
                                                       .is_throttling = is_throttling});
}

/* ---- Their sender ---- */

void ppi_bypass_take_step(struct ppi_peer *peer, const struct ppi_control *step)
{
    peer->bypass.heard =
        (struct ppi_bypass_state){step->credit, step->is_open != 0, step->is_throttling != 0};
    ppi_peer_attend(peer);
}

/* The pieces of a pushed head follow its announcement with no other parcel between them. */
static void move_with_pieces(struct ppi_outbox *outbox, struct ppi_frame *frame)
{
    const uint32_t place = ppi_outbox_departed(outbox);
    struct ppi_list moved;
    ppi_list_init(&moved);
    do {
        struct ppi_frame *next = ppi_list_after(&outbox->parcels, frame);
        frame->place = place;
        ppi_list_move(&moved, &frame->node);
        frame = next;
    } while (frame && frame->kind == PPI_FRAME_PIECE);
    ppi_list_splice(&outbox->parcels, &moved);
}

/* Gives the express records of a burst's frame a new one, at the front. NULL without memory. */
static struct ppi_frame *split(struct ppi_peer *peer, struct ppi_frame *mixed)
{
    struct ppi_outbox *outbox = &peer->outbox;
    const size_t header = sizeof(struct ppi_header);
    const bool is_queued = mixed != peer->burst.frame;
    const size_t size = is_queued ? mixed->size : ppi_burst_end_records(&peer->burst);
    struct ppi_frame *express = ppi_frame_new(peer, PPI_FRAME_PARCELS, size);
    if (!express) {
        ppi_peer_lose_for_memory(peer);
        return NULL;
    }
    const size_t moved =
        ppi_records_take_express(mixed->bytes + header, size - header, express->bytes + header);
    express->size += (uint32_t)moved;
    express->place = ppi_outbox_departed(outbox);
    express->content = mixed->content;
    express->content.is_all_express = true;
    ppi_list_prepend(&outbox->parcels, &express->node);
    ppi_outbox_enter_express(express, outbox->express.next);
    /* The total never falls, since the two frames are no shorter than the one. */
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
    if (!ppi_is_before(outbox->spent, peer->bypass.heard.credit))
        return NULL;
    struct ppi_list *node = ppi_list_first(&outbox->express);
    struct ppi_frame *frame =
        node ? PPI_OWNER(node, struct ppi_frame, express_node) : peer->burst.frame;
    if (!frame || !ppi_frame_has_express(frame))
        return NULL;

    /* No record can leave in the middle of a pushed head, whose memory the receiver has already. */
    struct ppi_frame *first = ppi_list_first(&outbox->parcels);
    if (first && first->kind == PPI_FRAME_PIECE)
        return first;
    if (!frame->content.is_all_express)
        return split(peer, frame);
    if (frame != first)
        move_with_pieces(outbox, frame);
    return frame;
}
