/* Sends frames in order, and sends them again on another link if theirs breaks.
 *
 * One link carries the frames at a time, and a replay starts at the first one unacknowledged. So
 * the peer may see a frame twice, but never sees a gap. */
#include "core/outbox.h"

#include "core/units.h"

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
    if (!ppi_list_is_empty(&peer->outbox.replay))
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
    if (!frame->is_posted)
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
}

void ppi_outbox_use_link(struct ppi_peer *peer, struct ppi_link *link)
{
    struct ppi_outbox *outbox = &peer->outbox;
    outbox->link = link;
    ppi_list_splice(&outbox->replay, &outbox->unacknowledged);
    /* The peer has not heard of our window yet, or our last word may be lost with the old link. */
    outbox->ack_due = true;
}

void ppi_outbox_discard(struct ppi_peer *peer)
{
    struct ppi_outbox *outbox = &peer->outbox;
    ppi_list_splice(&outbox->parcels, &outbox->control);
    ppi_list_splice(&outbox->parcels, &outbox->replay);
    ppi_list_splice(&outbox->parcels, &outbox->unacknowledged);
    for (struct ppi_frame *frame; (frame = ppi_list_pop(&outbox->parcels));)
        ppi_frame_free(frame);
    outbox->unacknowledged_bytes = 0;
}

/* The window stands open beyond what has come, less what is withheld. It never closes again. */
static uint32_t credit_to_grant(const struct ppi_peer *peer)
{
    const struct ppi_receipt *receipt = &peer->receipt;
    uint32_t credit = receipt->received + peer->lane->job->credit_window - receipt->held;
    return ppi_is_before(credit, receipt->granted) ? receipt->granted : credit;
}

bool ppi_outbox_owes_news(const struct ppi_peer *peer)
{
    const struct ppi_receipt *receipt = &peer->receipt;
    uint32_t window = peer->lane->job->credit_window;
    uint32_t open = window > receipt->held ? window - receipt->held : 0;
    /* A quarter: the sender never runs dry while we keep up, and most frames need no answer. */
    return credit_to_grant(peer) - receipt->granted > open / 4 ||
           receipt->expected - receipt->acknowledged > window / 4;
}

static void fill_header(const struct ppi_peer *peer, struct ppi_header *header,
                        enum ppi_frame_kind kind, uint32_t sequence)
{
    *header = (struct ppi_header){
        .source_and_kind = (uint32_t)peer->lane->job->rank | (uint32_t)kind << PPI_RANK_BITS,
        .sequence = sequence,
        .ack = peer->receipt.expected,
        .credit = credit_to_grant(peer),
    };
}

static void note_news_sent(struct ppi_peer *peer, const struct ppi_header *header)
{
    peer->receipt.acknowledged = header->ack;
    peer->receipt.granted = header->credit;
    peer->outbox.ack_due = false;
}

static void note_first_send(struct ppi_peer *peer, enum ppi_frame_kind kind, size_t size)
{
    peer->outbox.sequence++;
    if (kind != PPI_FRAME_CONTROL)
        peer->outbox.spent += ppi_cost(size);
    ppi_count(peer->lane, kind == PPI_FRAME_CONTROL ? PPI_CONTROL_FRAMES_SENT : PPI_FRAMES_SENT, 1);
}

bool ppi_outbox_send_parts(struct ppi_peer *peer, enum ppi_frame_kind kind, void *front,
                           size_t front_size, const void *back, size_t back_size)
{
    struct ppi_outbox *outbox = &peer->outbox;
    if (!ppi_outbox_is_open(outbox) || !outbox->link->rail->ops->send_parts)
        return false;
    fill_header(peer, front, kind, outbox->sequence);
    if (!outbox->link->rail->ops->send_parts(outbox->link, front, front_size, back, back_size))
        return false;
    outbox->queued += ppi_cost(front_size + back_size);
    note_news_sent(peer, front);
    note_first_send(peer, kind, front_size + back_size);
    return true;
}

static bool give_to_link(struct ppi_peer *peer, struct ppi_frame *frame, uint32_t sequence)
{
    struct ppi_link *link = peer->outbox.link;
    fill_header(peer, header_of(frame), frame->kind, sequence);
    enum ppi_outcome outcome =
        link->rail->ops->send(link, frame->bytes, frame->size, &frame->operation);
    if (outcome == PPI_NO_ROOM) {
        ppi_peer_stall(peer, PPI_NEVER);
        return false;
    }
    frame->is_posted = outcome == PPI_POSTED;
    peer->lane->operations += frame->is_posted;
    note_news_sent(peer, header_of(frame));
    return true;
}

static bool send_new(struct ppi_peer *peer, struct ppi_frame *frame)
{
    struct ppi_outbox *outbox = &peer->outbox;
    if (!give_to_link(peer, frame, outbox->sequence))
        return false;
    note_first_send(peer, frame->kind, frame->size);
    ppi_list_remove(&frame->node);
    if (outbox->link->rail->ops->send_parts) {
        ppi_frame_free(frame);
    } else {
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

void ppi_outbox_transmit(struct ppi_peer *peer)
{
    struct ppi_outbox *outbox = &peer->outbox;
    if (!outbox->link)
        return;
    PPI_EACH (struct ppi_frame, frame, &outbox->replay) {
        /* Its send on the old link must be reported first. */
        if (frame->is_posted || !give_to_link(peer, frame, header_of(frame)->sequence))
            return;
        ppi_list_move(&outbox->unacknowledged, &frame->node);
    }
    PPI_EACH (struct ppi_frame, frame, &outbox->control)
        if (!send_new(peer, frame))
            return;
    PPI_EACH (struct ppi_frame, frame, &outbox->parcels)
        if (!has_credit(peer) || !send_new(peer, frame))
            return;
}

void ppi_outbox_add(struct ppi_peer *peer, struct ppi_frame *frame)
{
    if (ppi_running_lane) {
        frame->is_backlog = true;
        peer->lane->backlog += frame->capacity;
    }
    peer->outbox.queued += ppi_cost(frame->size);
    ppi_list_append(&peer->outbox.parcels, &frame->node);
    ppi_outbox_transmit(peer);
}

void ppi_outbox_add_control(struct ppi_peer *peer, const struct ppi_control *control)
{
    if (peer->failure != PP_OK)
        return;
    struct ppi_frame *frame = ppi_list_last(&peer->outbox.control);
    if (!frame || frame->size + sizeof *control > frame->capacity) {
        frame = ppi_frame_new(peer, PPI_FRAME_CONTROL, PPI_FRAME_SIZE);
        if (!frame) {
            ppi_peer_lose_for_memory(peer);
            return;
        }
        ppi_list_append(&peer->outbox.control, &frame->node);
    }
    memcpy(frame->bytes + frame->size, control, sizeof *control);
    frame->size += (uint32_t)sizeof *control;
    ppi_peer_attend_outbox(peer);
}

void ppi_outbox_acknowledge(struct ppi_peer *peer)
{
    struct ppi_link *link = peer->outbox.link;
    if (!link || !(peer->outbox.ack_due || ppi_outbox_owes_news(peer)))
        return;
    struct ppi_header header;
    fill_header(peer, &header, PPI_FRAME_ACK, 0);
    if (link->rail->ops->send(link, &header, sizeof header, NULL) == PPI_NO_ROOM) {
        ppi_peer_stall(peer, PPI_NEVER);
        return;
    }
    note_news_sent(peer, &header);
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

bool ppi_outbox_take_news(struct ppi_peer *peer, const struct ppi_header *header)
{
    struct ppi_outbox *outbox = &peer->outbox;
    if (ppi_is_before(outbox->sequence, header->ack))
        return false;
    /* A header that was slow on a dying link is out of date. */
    if (ppi_is_before(outbox->credit, header->credit))
        outbox->credit = header->credit;
    if (ppi_is_before(outbox->acknowledged, header->ack))
        outbox->acknowledged = header->ack;
    if (!ppi_outbox_is_empty(outbox) || peer->burst.frame)
        ppi_peer_attend_outbox(peer);
    if (outbox->unacknowledged_bytes > 0) {
        free_acknowledged(outbox, &outbox->unacknowledged);
        free_acknowledged(outbox, &outbox->replay);
    }
    return true;
}
