/* The three paths of a parcel: in a frame, pushed in pieces, or offered for a rendezvous. */
#include "core/submit.h"

#include <inttypes.h>

#include "core/burst.h"
#include "core/error.h"
#include "core/offer.h"
#include "core/units.h"

enum {
    ANNOUNCED =
        sizeof(struct ppi_header) + sizeof(struct ppi_record) + sizeof(struct ppi_announcement),
    /* A span this long is sent from where it lies, on a link that allows that. */
    LONG_SPAN = PPI_FRAME_SIZE / 2,
};

pp_status ppi_check_backlog(const struct ppi_peer *peer, uint64_t more)
{
    const pp_port *lane = peer->lane;
    uint64_t limit = lane->job->settings.max_backlog;
    if (lane->backlog + more <= limit || !ppi_running_lane)
        return PP_OK;
    return ppi_fail(PP_ERR_LIMIT,
                    "callbacks have queued %" PRIu64 " bytes, and %" PRIu64 " more for rank %d "
                    "would pass max_backlog (%s); send from outside callbacks, or raise it",
                    lane->backlog, more, peer->rank, ppi_size_text(limit).text);
}

static void hurry(struct ppi_peer *peer)
{
    ppi_burst_flush(peer);
    ppi_burst_left(peer);
}

static void count_sent(struct ppi_peer *peer, pp_action action)
{
    ppi_count_sent(peer->lane, peer->lane->job->actions.by_id[action]);
}

static inline __attribute__((always_inline)) pp_status
submit_small(struct ppi_peer *peer, const struct ppi_outgoing *parcel)
{
    const size_t size = parcel->body_size;
    const struct ppi_record record = {parcel->number | (parcel->call ? PPI_WITH_CALL : 0),
                                      (uint16_t)size, 1};
    const size_t call_size = parcel->call ? sizeof parcel->call : 0;
    bool is_urgent = ppi_burst_is_urgent(peer, size);
    if (is_urgent && ppi_burst_send_alone(peer, record, parcel->call, parcel->body)) {
        count_sent(peer, parcel->action);
        return PP_OK;
    }

    pp_status status = parcel->is_accepted ? PP_OK : ppi_check_backlog(peer, size);
    if (status != PP_OK)
        return status;
    uint8_t *place = ppi_burst_add_record(peer, record, call_size + ppi_stride(size));
    if (!place)
        return ppi_out_of_memory("a frame");
    ppi_copy(place + call_size, parcel->body, size);
    count_sent(peer, parcel->action);
    if (parcel->call)
        memcpy(place, &parcel->call, sizeof parcel->call);
    else if (parcel->action >= PPI_OWN_ACTIONS)
        peer->burst.run = ppi_run_of(parcel->action, size);
    if (is_urgent)
        hurry(peer);
    return PP_OK;
}

pp_status ppi_submit_small(struct ppi_peer *peer, pp_action action, uint32_t number,
                           const void *body, size_t size)
{
    return submit_small(peer, &(struct ppi_outgoing){action, number, body, .body_size = size});
}

static bool fits_in_frame(uint64_t head_size)
{
    return ANNOUNCED + head_size <= PPI_FRAME_SIZE;
}

bool ppi_is_fetched(const struct ppi_peer *peer, uint64_t head_size)
{
    return head_size >= peer->rendezvous_threshold ||
           (peer->rendezvous_threshold <= PPI_FRAME_SIZE && !fits_in_frame(head_size));
}

/* For a head that fits beside its announcement, or has been read already for a rendezvous. */
static pp_status announce_in_burst(struct ppi_peer *peer, struct ppi_head *head)
{
    const struct ppi_announcement *announcement = &head->announcement;
    size_t pushed = announcement->head_address ? 0 : head->left;
    size_t content = sizeof *announcement + ppi_round_up(pushed, PPI_ALIGNMENT);
    bool is_urgent = announcement->offer || ppi_burst_is_urgent(peer, content);
    uint8_t *place =
        ppi_burst_add_record(peer, (struct ppi_record){.action = head->parcel->number}, content);
    if (!place)
        return ppi_out_of_memory("a frame");
    memcpy(place, announcement, sizeof *announcement);
    ppi_head_read(head, place + sizeof *announcement, pushed);
    if (is_urgent)
        hurry(peer);
    return PP_OK;
}

static void append(struct ppi_frame *frame, const void *bytes, size_t size)
{
    memcpy(frame->bytes + frame->size, bytes, size);
    frame->size += (uint32_t)size;
}

static void append_head(struct ppi_frame *frame, struct ppi_head *head, size_t size)
{
    ppi_head_read(head, frame->bytes + frame->size, size);
    frame->size += (uint32_t)size;
}

/* Sends up to `room` more bytes of the head. Returns whether the outbox took the frame for it. */
static bool push_piece(struct ppi_peer *peer, struct ppi_frame *frame, struct ppi_head *head,
                       size_t room)
{
    size_t span;
    for (; (span = ppi_min(ppi_head_peek(head), room)) < LONG_SPAN && span < room; room -= span)
        append_head(frame, head, span);
    if (ppi_outbox_send_parts(peer, frame->kind, frame->bytes, frame->size, head->span, span)) {
        ppi_head_skip(head, span);
        return false;
    }
    append_head(frame, head, room);
    ppi_outbox_add(peer, frame);
    return true;
}

static void free_frames(struct ppi_list *frames)
{
    for (struct ppi_frame *frame; (frame = ppi_list_pop(frames));)
        ppi_frame_free(frame);
}

static pp_status push(struct ppi_peer *peer, struct ppi_head *head)
{
    /* All the frames that it may need come first, because half a parcel cannot be taken back. */
    size_t piece_size = peer->routes[0].rail->piece_size;
    struct ppi_list frames;
    ppi_list_init(&frames);
    for (uint64_t covered = 0; covered < head->left; covered += piece_size) {
        size_t capacity = ANNOUNCED + ppi_min(piece_size, head->left - covered);
        struct ppi_frame *frame = ppi_frame_new(peer, PPI_FRAME_PIECE, capacity);
        if (!frame) {
            free_frames(&frames);
            return ppi_out_of_memory("a copy of a parcel");
        }
        ppi_list_append(&frames, &frame->node);
    }

    ppi_burst_seal(peer);
    struct ppi_frame *frame = ppi_list_first(&frames);
    frame->kind = PPI_FRAME_PARCELS;
    append(frame, &(struct ppi_record){.action = head->parcel->number}, sizeof(struct ppi_record));
    append(frame, &head->announcement, sizeof head->announcement);
    while (head->left > 0) {
        frame = ppi_list_pop(&frames);
        if (!push_piece(peer, frame, head, ppi_min(frame->capacity - ANNOUNCED, head->left))) {
            frame->kind = PPI_FRAME_PIECE;
            frame->size = sizeof(struct ppi_header);
            ppi_list_prepend(&frames, &frame->node);
        }
    }
    free_frames(&frames);
    ppi_count(peer->lane, PPI_PUSHED_SENT, head->announcement.offer == 0);
    return PP_OK;
}

/* Takes over the completion if it succeeds. */
static pp_status announce(struct ppi_peer *peer, const struct ppi_outgoing *parcel,
                          struct ppi_completion *completion)
{
    struct ppi_head head;
    ppi_head_init(&head, parcel, peer->rendezvous_threshold);
    pp_status status = parcel->is_accepted ? PP_OK : ppi_check_backlog(peer, head.left);
    if (status != PP_OK)
        return status;

    bool is_fetched = ppi_is_fetched(peer, head.left);
    struct ppi_offer *offer = NULL;
    if (is_fetched || head.announcement.landing_size > 0) {
        offer = ppi_offer_new(peer, &head, is_fetched);
        if (!offer)
            return ppi_out_of_memory("a copy of a parcel");
    }
    status =
        is_fetched || fits_in_frame(head.left) ? announce_in_burst(peer, &head) : push(peer, &head);
    if (status != PP_OK) {
        ppi_offer_free(offer);
        return status;
    }
    count_sent(peer, parcel->action);
    if (offer)
        ppi_offer_open(offer, completion);
    else
        ppi_completion_queue(completion, PP_OK);
    return PP_OK;
}

pp_status ppi_submit(struct ppi_peer *peer, const struct ppi_outgoing *parcel, pp_done done)
{
    struct ppi_completion *completion = done.call ? ppi_completion_new(peer, done) : NULL;
    if (done.call && !completion)
        return ppi_out_of_memory("a completion");

    bool is_small = ppi_goes_in_record(peer, parcel);
    pp_status status = is_small ? submit_small(peer, parcel) : announce(peer, parcel, completion);
    if (status != PP_OK)
        ppi_completion_free(completion);
    else if (is_small)
        ppi_completion_queue(completion, PP_OK);
    return status;
}
