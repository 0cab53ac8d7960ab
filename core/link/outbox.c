/* Sends frames in order, and retransmits them by go-back-N on another link if their link breaks.
 *
 * One link carries the frames at a time, and retransmission starts at the first unacknowledged
 * frame. So the peer may see a frame twice, but never sees a gap. Links are reliable, so there is
 * no retransmission timer. */
#include "core/link/outbox.h"

#include <inttypes.h>

#include "base/units.h"
#include "core/link/bypass.h"
#include "core/link/peer_loss.h"
#include "core/link/throttle.h"
#include "core/link/trimming.h"
#include "core/link/zero_copy.h"
#include "core/state/threads/background_alarm.h"

static void finish_send(struct ppi_operation *operation, bool succeeded)
{
    /* A failure means that the link broke, which the rail also reports as a change of the link. */
    (void)succeeded;
    struct ppi_frame *frame = PPI_OWNER(operation, struct ppi_frame, operation);
    struct ppi_peer *peer = frame->peer;
    frame->is_posted = false;
    if (frame->is_done) {
        ppi_peer_drop(peer);
        ppi_frame_free(frame);
    }
    /* Retransmission may have stopped at this frame, with other frames behind it. */
    ppi_peer_schedule_outbox(peer);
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
    if (frame->is_posted) {
        ppi_peer_hold(frame->peer);
        return;
    }
    if (frame->zero_copy)
        ppi_zero_copy_close(frame->zero_copy);
    ppi_pool_give(&frame->peer->lane->pool, frame, sizeof *frame + frame->capacity);
}

void ppi_frames_free(struct ppi_list *frames)
{
    for (struct ppi_frame *frame; (frame = ppi_list_pop(frames));)
        ppi_frame_free(frame);
}

static struct ppi_header *header_of(struct ppi_frame *frame)
{
    return (struct ppi_header *)frame->bytes;
}

void ppi_outbox_init(struct ppi_outbox *outbox)
{
    *outbox = (struct ppi_outbox){.credit = PPI_FIRST_CREDIT};
    PPI_INIT_LISTS(&outbox->retransmit, &outbox->control, &outbox->parcels, &outbox->unacknowledged,
                   &outbox->express);
}

void ppi_outbox_use_link(struct ppi_peer *peer, struct ppi_link *link)
{
    struct ppi_outbox *outbox = &peer->outbox;
    outbox->link = link;
    ppi_list_splice(&outbox->retransmit, &outbox->unacknowledged);
    /* The peer has not heard of this rank's window yet, or the last header may have been lost with
     * the old link. */
    ppi_credits_request_ack(&peer->credits);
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
    outbox->overtaking = outbox->spent - ppi_outbox_departed(outbox);
    /* The count stays, which tells a collective that its message never left. */
    const unsigned collective_frames = outbox->collective_frames;
    PPI_EACH (struct ppi_frame, frame, &outbox->parcels)
        ppi_outbox_leave_express(frame);
    outbox->collective_frames = collective_frames;
    ppi_frames_free(&outbox->unacknowledged);
    ppi_frames_free(&outbox->retransmit);
    ppi_frames_free(&outbox->control);
    ppi_frames_free(&outbox->parcels);
    outbox->unacknowledged_bytes = 0;
}

/* Writes a fresh header, and sends the frame. Returns false if the link has no room. */
static bool give_to_link(struct ppi_peer *peer, struct ppi_frame *frame, uint32_t sequence)
{
    struct ppi_link *link = peer->outbox.link;
    assert(ppi_route_is_up(link->route) && !frame->is_posted);
    *header_of(frame) = ppi_credits_header(&peer->credits, frame->kind, sequence);
    const struct ppi_rail_ops *ops = link->rail->ops;
    const struct ppi_zero_copy *zero_copy = frame->zero_copy;
    enum ppi_outcome outcome =
        zero_copy ? ops->post_parts(link, frame->bytes, frame->size - zero_copy->size,
                                    zero_copy->bytes, zero_copy->size, &frame->operation)
                  : ops->send(link, frame->bytes, frame->size, &frame->operation);
    if (outcome == PPI_NO_ROOM) {
        ppi_monitor_note_send(link->route);
        ppi_peer_stall(peer, PPI_NEVER);
        return false;
    }
    ppi_note_wakeup(peer->lane);
    frame->is_posted = outcome == PPI_POSTED;
    peer->lane->operations += frame->is_posted;
    ppi_credits_note_sent(&peer->credits, header_of(frame));
    return true;
}

/* One short frame is not worth a timer. Nor does a lone control message count, or a request for an
 * acknowledgement would cause another. */
static bool is_worth_trimming(const struct ppi_outbox *outbox, const struct ppi_frame *frame)
{
    const bool is_lone_control =
        frame->kind == PPI_FRAME_CONTROL &&
        frame->size == sizeof(struct ppi_header) + sizeof(struct ppi_control);
    return frame->capacity > PPI_FRAME_SIZE || (ppi_outbox_awaits_ack(outbox) && !is_lone_control);
}

/* Sends a frame for the first time, which gives the frame its sequence number. */
static bool send_new(struct ppi_peer *peer, struct ppi_frame *frame)
{
    struct ppi_outbox *outbox = &peer->outbox;
    assert(ppi_list_is_empty(&outbox->retransmit));
    if (!give_to_link(peer, frame, outbox->sequence))
        return false;
    ppi_outbox_note_first_send(peer, frame->kind, frame->size);
    ppi_list_remove(&frame->node);
    ppi_outbox_leave_express(frame);
    if (outbox->link->rail->caps.lossless) {
        ppi_frame_free(frame);
    } else {
        ppi_monitor_note_send(outbox->link->route);
        leave_backlog(frame);
        if (is_worth_trimming(outbox, frame))
            ppi_trimming_note_send(peer);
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

/* Returns false if it stopped because there is no link, or no room on the link. */
static bool transmit_in_order(struct ppi_peer *peer)
{
    struct ppi_outbox *outbox = &peer->outbox;
    if (!outbox->link)
        return false;
    PPI_EACH (struct ppi_frame, frame, &outbox->retransmit) {
        /* The frame's send on the old link must complete first. */
        if (frame->is_posted || !give_to_link(peer, frame, header_of(frame)->sequence))
            return false;
        ppi_monitor_note_send(outbox->link->route);
        ppi_list_move(&outbox->unacknowledged, &frame->node);
    }
    PPI_EACH (struct ppi_frame, frame, &outbox->control) {
        const size_t size = frame->size - sizeof(struct ppi_header);
        if (!send_new(peer, frame))
            return false;
        outbox->control_bytes -= size;
    }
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
    ppi_assert_locked(peer->lane);
    if (!transmit_in_order(peer) || PPI_LIKELY(!ppi_bypass_is_open(peer)))
        return;
    for (struct ppi_frame *frame; (frame = ppi_bypass_next_frame(peer));)
        if (!send_new(peer, frame))
            return;
}

void ppi_outbox_add(struct ppi_peer *peer, struct ppi_frame *frame)
{
    ppi_assert_locked(peer->lane);
    assert(frame->kind == PPI_FRAME_PARCELS || frame->kind == PPI_FRAME_PIECE);
    assert(frame->size <= frame->capacity);
    if (ppi_running_lane) {
        frame->is_backlog = true;
        peer->lane->backlog += frame->capacity;
    }
    frame->position = peer->outbox.queued;
    peer->outbox.queued += ppi_cost(frame->size);
    if (ppi_frame_has_express(frame))
        ppi_outbox_enter_express(frame, &peer->outbox.express);
    ppi_list_append(&peer->outbox.parcels, &frame->node);
    ppi_note_activity(peer);
    /* The bypass is only scheduled, because nothing may leave out of order until all pieces of an
     * eager parcel are queued. */
    transmit_in_order(peer);
    ppi_bypass_schedule(peer);
}

void *ppi_outbox_claim_control(struct ppi_peer *peer, size_t size)
{
    if (ppi_peer_is_lost(peer))
        return NULL;
    struct ppi_frame *frame = ppi_list_last(&peer->outbox.control);
    if (!ppi_outbox_has_control_room(&peer->outbox, size)) {
        /* The answers to a large get come many at a time, and on tcp each frame costs a system
         * call. So a long message gets a frame with room for more. */
        const size_t room = size > PPI_FRAME_SIZE / 8 ? peer->piece_size : 0;
        frame = ppi_frame_new(peer, PPI_FRAME_CONTROL, ppi_max(room, PPI_FRAME_SIZE));
        if (!frame) {
            ppi_peer_lose_for_memory(peer);
            return NULL;
        }
        ppi_list_append(&peer->outbox.control, &frame->node);
    }
    frame->size += (uint32_t)size;
    peer->outbox.control_bytes += size;
    ppi_peer_schedule_outbox(peer);
    return frame->bytes + frame->size - size;
}

bool ppi_outbox_send_control_parts(struct ppi_peer *peer, void *front, size_t front_size,
                                   const void *back, size_t back_size)
{
    struct ppi_outbox *outbox = &peer->outbox;
    struct ppi_link *link = outbox->link;
    if (!link || !link->rail->caps.lossless || !ppi_list_is_empty(&outbox->control))
        return false;
    *(struct ppi_header *)front =
        ppi_credits_header(&peer->credits, PPI_FRAME_CONTROL, outbox->sequence);
    if (!link->rail->ops->send_parts(link, front, front_size, back, back_size))
        return false;
    ppi_credits_note_sent(&peer->credits, front);
    ppi_outbox_note_first_send(peer, PPI_FRAME_CONTROL, front_size + back_size);
    return true;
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
    if (!link || !ppi_credits_need_header(&peer->credits))
        return;
    const struct ppi_header header = ppi_credits_header(&peer->credits, PPI_FRAME_ACK, 0);
    ppi_monitor_note_send(link->route);
    if (link->rail->ops->send(link, &header, sizeof header, NULL) == PPI_NO_ROOM) {
        ppi_peer_stall(peer, PPI_NEVER);
        return;
    }
    ppi_credits_note_sent(&peer->credits, &header);
    ppi_count(peer->lane, PPI_CONTROL_FRAMES_SENT, 1);
}

void ppi_outbox_confirm(struct ppi_peer *peer, bool is_needed)
{
    struct ppi_outbox *outbox = &peer->outbox;
    outbox->flush_to = is_needed ? outbox->sequence : outbox->acknowledged;
    if (!is_needed)
        return;
    ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_ACK_REQUEST});
    /* Control frames leave before any frame of parcels, so their sequence numbers come next. */
    PPI_EACH (struct ppi_list, node, &outbox->control)
        outbox->flush_to++;
    ppi_outbox_transmit(peer);
}

static void free_acknowledged(struct ppi_outbox *outbox, struct ppi_list *frames)
{
    PPI_EACH (struct ppi_frame, frame, frames) {
        if (!ppi_is_before(header_of(frame)->sequence, outbox->acknowledged))
            return;
        assert(outbox->unacknowledged_bytes >= frame->size);
        outbox->unacknowledged_bytes -= frame->size;
        ppi_list_remove(&frame->node);
        ppi_frame_free(frame);
    }
}

void ppi_outbox_free_acknowledged(struct ppi_outbox *outbox)
{
    free_acknowledged(outbox, &outbox->unacknowledged);
    free_acknowledged(outbox, &outbox->retransmit);
    if (!ppi_outbox_awaits_ack(outbox))
        ppi_trimming_note_all_acknowledged(PPI_OWNER(outbox, struct ppi_peer, outbox));
}

void ppi_outbox_explain(const struct ppi_outbox *outbox, bool has_open_frame,
                        struct ppi_line *needs)
{
    const uint32_t frames = ppi_outbox_unsent(outbox) + has_open_frame;
    if (!outbox->link)
        ppi_line_add(needs, ", a link");
    else if (frames > 0 && !ppi_is_before(outbox->spent, outbox->credit))
        ppi_line_add(needs, ", credit for %" PRIu32 " frame%s", frames, ppi_plural(frames));
    else if (ppi_outbox_unsent(outbox) > 0)
        ppi_line_add(needs, ", room on the link for %" PRIu32 " frame%s", frames,
                     ppi_plural(frames));
}
