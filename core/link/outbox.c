/* Sends frames in order, and sends them again on another link if theirs breaks.
 *
 * One link carries the frames at a time, and a replay starts at the first one unacknowledged. So
 * the peer may see a frame twice, but never sees a gap. */
#include "core/link/outbox.h"

#include "base/units.h"
#include "core/engine/pending.h"
#include "core/link/bypass.h"
#include "core/link/routes/monitor.h"
#include "core/link/throttle.h"
#include "core/link/zero_copy.h"

/* What a peer may send before it has heard from us. */
enum { FIRST_CREDIT = 1 };

static void finish_send(struct ppi_operation *operation, bool succeeded)
{
    /* A failure means that the link broke, which the rail reports too. */
    (void)succeeded;
    struct ppi_frame *frame = PPI_OWNER(operation, struct ppi_frame, operation);
    struct ppi_peer *peer = frame->peer;
    frame->is_posted = false;
    if (frame->is_done)
        ppi_frame_free(frame);
    /* A replay may have stopped at this frame, with others behind it. */
    ppi_peer_attend_outbox(peer);
}

struct ppi_frame *ppi_frame_new(struct ppi_peer *peer, enum ppi_frame_kind kind, size_t capacity)
{
    struct ppi_frame *frame = ppi_pool_take(&peer->lane->pool, sizeof *frame + capacity);
    if (frame)
        *frame = (struct ppi_frame){
            .operation = {finish_send},
            .peer = peer,
            .capacity = (uint32_t)capacity,
            .size = sizeof(struct ppi_header),
            .kind = kind,
        };
    return frame;
}

static void leave_backlog(struct ppi_frame *frame)
{
    if (frame->is_backlog)
        frame->peer->lane->backlog -= frame->capacity;
    frame->is_backlog = false;
}

void ppi_frame_free(struct ppi_frame *frame)
{
    leave_backlog(frame);
    frame->is_done = true;
    if (frame->is_posted)
        return;
    if (frame->loan)
        ppi_loan_close(frame->loan);
    ppi_pool_give(&frame->peer->lane->pool, frame, sizeof *frame + frame->capacity);
}

static struct ppi_header *header_of(struct ppi_frame *frame)
{
    return (struct ppi_header *)frame->bytes;
}

void ppi_outbox_init(struct ppi_peer *peer)
{
    struct ppi_outbox *outbox = &peer->outbox;
    outbox->credit = peer->receipt.granted = FIRST_CREDIT;
    ppi_list_init(&outbox->replay);
    ppi_list_init(&outbox->control);
    ppi_list_init(&outbox->parcels);
    ppi_list_init(&outbox->unacknowledged);
    ppi_list_init(&outbox->express);
    ppi_list_init(&outbox->loans);
}

void ppi_outbox_use_link(struct ppi_peer *peer, struct ppi_link *link)
{
    struct ppi_outbox *outbox = &peer->outbox;
    outbox->link = link;
    ppi_list_splice(&outbox->replay, &outbox->unacknowledged);
    /* The peer has not heard of our window yet, or our last word may be lost with the old link. */
    outbox->ack_due = true;
}

void ppi_outbox_enter_express(struct ppi_frame *frame, struct ppi_list *successor)
{
    ppi_list_append(successor, &frame->express_node);
    frame->peer->outbox.collective_frames += frame->content.has_collective_message;
    ppi_replies_add(frame->peer, frame->content.reply_bytes);
}

void ppi_outbox_leave_express(struct ppi_frame *frame)
{
    if (!ppi_frame_has_express(frame))
        return;
    ppi_list_remove(&frame->express_node);
    frame->peer->outbox.collective_frames -= frame->content.has_collective_message;
    ppi_replies_remove(frame->peer, frame->content.reply_bytes);
    frame->content = (struct ppi_frame_content){0};
}

void ppi_outbox_discard(struct ppi_peer *peer)
{
    struct ppi_outbox *outbox = &peer->outbox;
    /* The count stays, which tells a collective that its message never left. */
    const unsigned collective_frames = outbox->collective_frames;
    PPI_EACH (struct ppi_frame, frame, &outbox->parcels)
        ppi_outbox_leave_express(frame);
    outbox->collective_frames = collective_frames;
    ppi_list_splice(&outbox->parcels, &outbox->control);
    ppi_list_splice(&outbox->parcels, &outbox->replay);
    ppi_list_splice(&outbox->parcels, &outbox->unacknowledged);
    for (struct ppi_frame *frame; (frame = ppi_list_pop(&outbox->parcels));)
        ppi_frame_free(frame);
    outbox->unacknowledged_bytes = 0;
}

static bool give_to_link(struct ppi_peer *peer, struct ppi_frame *frame, uint32_t sequence)
{
    struct ppi_link *link = peer->outbox.link;
    ppi_news_fill_header(peer, header_of(frame), frame->kind, sequence);
    const struct ppi_rail_ops *ops = link->rail->ops;
    const struct ppi_loan *loan = frame->loan;
    enum ppi_outcome outcome = loan ? ops->post_parts(link, frame->bytes, frame->size - loan->size,
                                                      loan->bytes, loan->size, &frame->operation)
                                    : ops->send(link, frame->bytes, frame->size, &frame->operation);
    if (outcome == PPI_NO_ROOM) {
        ppi_watch(link->route);
        ppi_peer_stall(peer, PPI_NEVER);
        return false;
    }
    peer->lane->sleepers.have_news = true;
    frame->is_posted = outcome == PPI_POSTED;
    peer->lane->operations += frame->is_posted;
    ppi_news_was_sent(peer, header_of(frame));
    return true;
}

static bool send_new(struct ppi_peer *peer, struct ppi_frame *frame)
{
    struct ppi_outbox *outbox = &peer->outbox;
    if (!give_to_link(peer, frame, outbox->sequence))
        return false;
    ppi_outbox_note_first_send(peer, frame->kind, frame->size);
    ppi_list_remove(&frame->node);
    ppi_outbox_leave_express(frame);
    if (outbox->link->rail->is_lossless) {
        ppi_frame_free(frame);
    } else {
        ppi_watch(outbox->link->route);
        leave_backlog(frame);
        ppi_list_append(&outbox->unacknowledged, &frame->node);
        outbox->unacknowledged_bytes += frame->size;
    }
    return true;
}

static bool has_credit(struct ppi_peer *peer)
{
    struct ppi_outbox *outbox = &peer->outbox;
    bool lacks_credit = !ppi_is_before(outbox->spent, outbox->credit);
    if (lacks_credit && !outbox->lacks_credit)
        ppi_count(peer->lane, PPI_CREDIT_STALLS, 1);
    outbox->lacks_credit = lacks_credit;
    return !lacks_credit;
}

/* Returns false if it stopped for want of a link, or of room on it. */
static bool transmit_in_order(struct ppi_peer *peer)
{
    struct ppi_outbox *outbox = &peer->outbox;
    if (!outbox->link)
        return false;
    PPI_EACH (struct ppi_frame, frame, &outbox->replay) {
        /* Its send on the old link must be reported first. */
        if (frame->is_posted || !give_to_link(peer, frame, header_of(frame)->sequence))
            return false;
        ppi_watch(outbox->link->route);
        ppi_list_move(&outbox->unacknowledged, &frame->node);
    }
    PPI_EACH (struct ppi_frame, frame, &outbox->control)
        if (!send_new(peer, frame))
            return false;
    PPI_EACH (struct ppi_frame, frame, &outbox->parcels) {
        if (!has_credit(peer))
            break;
        if (!send_new(peer, frame))
            return false;
    }
    return true;
}

void ppi_outbox_transmit(struct ppi_peer *peer)
{
    if (!transmit_in_order(peer) || PPI_LIKELY(!ppi_bypass_is_open(peer)))
        return;
    for (struct ppi_frame *frame; (frame = ppi_bypass_next_frame(peer));)
        if (!send_new(peer, frame))
            return;
}

void ppi_outbox_add(struct ppi_peer *peer, struct ppi_frame *frame)
{
    if (ppi_running_lane) {
        frame->is_backlog = true;
        peer->lane->backlog += frame->capacity;
    }
    frame->place = peer->outbox.queued;
    peer->outbox.queued += ppi_cost(frame->size);
    if (ppi_frame_has_express(frame))
        ppi_outbox_enter_express(frame, &peer->outbox.express);
    ppi_list_append(&peer->outbox.parcels, &frame->node);
    ppi_note_activity(peer);
    /* Nothing may leave out of turn until all pieces of a pushed head are queued. */
    transmit_in_order(peer);
    ppi_bypass_schedule(peer);
}

void *ppi_outbox_claim_control(struct ppi_peer *peer, size_t size)
{
    if (peer->failure != PP_OK)
        return NULL;
    struct ppi_frame *frame = ppi_list_last(&peer->outbox.control);
    if (!frame || frame->size + size > frame->capacity) {
        /* The answers to a large get come in runs, and on tcp each frame is a system call. */
        const size_t room = size > PPI_FRAME_SIZE / 2 ? peer->routes[0].rail->piece_size : 0;
        frame = ppi_frame_new(peer, PPI_FRAME_CONTROL, ppi_max(room, PPI_FRAME_SIZE));
        if (!frame) {
            ppi_peer_lose_for_memory(peer);
            return NULL;
        }
        ppi_list_append(&peer->outbox.control, &frame->node);
    }
    frame->size += (uint32_t)size;
    ppi_peer_attend_outbox(peer);
    return frame->bytes + frame->size - size;
}

void ppi_outbox_add_control(struct ppi_peer *peer, const struct ppi_control *control)
{
    struct ppi_control *place = ppi_outbox_claim_control(peer, sizeof *control);
    if (place)
        *place = *control;
}

void ppi_outbox_acknowledge(struct ppi_peer *peer)
{
    struct ppi_link *link = peer->outbox.link;
    if (!link || !(peer->outbox.ack_due || ppi_news_is_owed(peer)))
        return;
    struct ppi_header header;
    ppi_news_fill_header(peer, &header, PPI_FRAME_ACK, 0);
    ppi_watch(link->route);
    if (link->rail->ops->send(link, &header, sizeof header, NULL) == PPI_NO_ROOM) {
        ppi_peer_stall(peer, PPI_NEVER);
        return;
    }
    ppi_news_was_sent(peer, &header);
    ppi_count(peer->lane, PPI_CONTROL_FRAMES_SENT, 1);
}

static void free_acknowledged(struct ppi_outbox *outbox, struct ppi_list *frames)
{
    PPI_EACH (struct ppi_frame, frame, frames) {
        if (!ppi_is_before(header_of(frame)->sequence, outbox->acknowledged))
            return;
        outbox->unacknowledged_bytes -= frame->size;
        ppi_list_remove(&frame->node);
        ppi_frame_free(frame);
    }
}

void ppi_outbox_free_acknowledged(struct ppi_outbox *outbox)
{
    free_acknowledged(outbox, &outbox->unacknowledged);
    free_acknowledged(outbox, &outbox->replay);
}
