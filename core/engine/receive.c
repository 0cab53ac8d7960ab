/* Takes a frame apart: drops a duplicate, handles what can be handled in place, queues the rest. */
#include "core/engine/receive.h"

#include "base/error.h"
#include "core/calls/pending.h"
#include "core/engine/survivors.h"
#include "core/link/bypass.h"
#include "core/link/routes/probe.h"
#include "core/link/routes/route.h"
#include "core/memory/control.h"
#include "core/parcels/inbox/deliver.h"
#include "core/parcels/inbox/inbox.h"
#include "core/parcels/inbox/shortcut.h"
#include "core/parcels/rendezvous/offer.h"
#include "core/state/postponed.h"

/* The rest of a frame. The functions that read one return false if it is malformed. */
struct reader {
    const uint8_t *at, *end;
};

static size_t left(const struct reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

static bool read_into(struct reader *reader, void *to, size_t size)
{
    if (left(reader) < size)
        return false;
    memcpy(to, reader->at, size);
    reader->at += size;
    return true;
}

/* The padding may be missing at the end of a frame. */
static void skip_padded(struct reader *reader, size_t size)
{
    reader->at += ppi_min(ppi_round_up(size, PPI_ALIGNMENT), left(reader));
}

static bool read_run(struct ppi_peer *peer, const struct ppi_action *action,
                     struct ppi_record record, struct reader *reader)
{
    size_t size = record.count * ppi_stride(record.size);
    if (size > PPI_MAX_SMALL || size - ppi_stride(record.size) + record.size > left(reader))
        return false;
    if (PPI_LIKELY(ppi_inbox_lets_through(peer, action)))
        ppi_deliver_run(peer, action, record, reader->at);
    else if (!ppi_inbox_add_run(peer, action, record, reader->at))
        ppi_peer_lose_for_memory(peer);
    skip_padded(reader, size);
    return true;
}

static bool read_call(struct ppi_peer *peer, struct ppi_record record, struct reader *reader)
{
    const struct ppi_actions *actions = &peer->lane->job->actions;
    uint32_t number = record.action - PPI_WITH_CALL;
    size_t size = sizeof(pp_call_id) + ppi_stride(record.size);
    if (number >= actions->numbered || record.count != 1 || size > PPI_MAX_SMALL ||
        sizeof(pp_call_id) + record.size > left(reader))
        return false;
    const struct ppi_action *action = actions->by_number[number];
    if (PPI_LIKELY(ppi_inbox_lets_call_through(peer, action)))
        ppi_deliver_call(peer, action, record.size, reader->at);
    else if (!ppi_inbox_add_run(peer, action, record, reader->at))
        ppi_peer_lose_for_memory(peer);
    skip_padded(reader, size);
    return true;
}

static void read_pushed(struct ppi_peer *peer, struct reader *reader)
{
    if (peer->receipt.pushing)
        skip_padded(reader, ppi_inbox_take_pushed(peer, reader->at, left(reader)));
    if (!peer->receipt.pushing)
        ppi_inbox_advance(peer);
}

static PPI_OUT_OF_LINE bool
read_announcement(struct ppi_peer *peer, const struct ppi_action *action, struct reader *reader)
{
    struct ppi_announcement announced;
    if (!read_into(reader, &announced, sizeof announced) || !ppi_announcement_is_sound(&announced))
        return false;
    if (announced.head_size <= left(reader) &&
        ppi_shortcut_take(peer, action, &announced, reader->at))
        skip_padded(reader, announced.head_size);
    else if (ppi_inbox_add_announced(peer, action, &announced))
        read_pushed(peer, reader);
    else
        ppi_peer_lose_for_memory(peer);
    return true;
}

static bool read_record(struct ppi_peer *peer, struct ppi_record record, struct reader *reader)
{
    const struct ppi_actions *actions = &peer->lane->job->actions;
    if (record.action >= actions->numbered)
        return read_call(peer, record, reader);
    const struct ppi_action *action = actions->by_number[record.action];
    return record.count ? read_run(peer, action, record, reader)
                        : read_announcement(peer, action, reader);
}

static bool read_parcels(struct ppi_peer *peer, struct reader *reader)
{
    if (peer->receipt.pushing)
        return false;
    while (left(reader) > 0 && peer->failure == PP_OK) {
        struct ppi_record record;
        if (!read_into(reader, &record, sizeof record) || !read_record(peer, record, reader))
            return false;
    }
    return true;
}

static PPI_OUT_OF_LINE bool read_piece(struct ppi_peer *peer, struct reader *reader)
{
    if (!peer->receipt.pushing)
        return false;
    read_pushed(peer, reader);
    return left(reader) == 0;
}

static bool obey(struct ppi_peer *peer, const struct ppi_control *control)
{
    switch (control->kind) {
    case PPI_CONTROL_GRANT:
        return ppi_offer_take_grant(peer, control);
    case PPI_CONTROL_FINISH:
        return ppi_offer_take_finish(peer, control);
    case PPI_CONTROL_CLOSED: {
        struct ppi_route *route = ppi_route_find(peer, control->route);
        if (route)
            ppi_route_condemn(route, control->epoch);
        return route != NULL;
    }
    case PPI_CONTROL_ACK_REQUEST:
        peer->outbox.ack_due = true;
        return true;
    case PPI_CONTROL_BYPASS:
        ppi_bypass_take_step(peer, control);
        return true;
    case PPI_CONTROL_GOODBYE:
        peer->got_goodbye = true;
        return true;
    case PPI_CONTROL_COUNT:
    case PPI_CONTROL_RECOUNT:
        ppi_survivors_take_step(peer, control);
        return true;
    case PPI_CONTROL_REFUSAL:
        return ppi_call_take_refusal(peer, control);
    default:
        return false;
    }
}

static bool read_control(struct ppi_peer *peer, struct reader *reader)
{
    struct ppi_control control;
    if (left(reader) < sizeof control.kind || *(const uint16_t *)reader->at < PPI_CONTROL_ANSWER)
        return read_into(reader, &control, sizeof control) && obey(peer, &control);
    size_t size = ppi_step_take(peer, reader->at, left(reader));
    reader->at += size;
    return size > 0;
}

static void fail_malformed(struct ppi_peer *peer)
{
    ppi_peer_lose(peer, ppi_fail(PP_ERR_PROVIDER, "it sent a malformed frame"));
}

/* These steps run no callback and depend on no earlier parcel, and our own sends wait for them. */
static bool is_taken_in_background(const struct reader *reader)
{
    switch (left(reader) < sizeof(uint16_t) ? UINT16_MAX : *(const uint16_t *)reader->at) {
    case PPI_CONTROL_GRANT:
    case PPI_CONTROL_FINISH:
    case PPI_CONTROL_CLOSED:
    case PPI_CONTROL_ACK_REQUEST:
    case PPI_CONTROL_BYPASS:
    case PPI_CONTROL_ANSWER:
    case PPI_CONTROL_COMPLAINT:
    case PPI_CONTROL_ATTACHED:
    case PPI_CONTROL_REVOKE:
    case PPI_CONTROL_TAKEN:
    case PPI_CONTROL_SETTLED:
        return true;
    default:
        return false;
    }
}

static void resume_control(struct ppi_peer *peer, const void *step, size_t size)
{
    struct reader reader = {step, (const uint8_t *)step + size};
    if (peer->failure == PP_OK && !read_control(peer, &reader))
        fail_malformed(peer);
}

/* Only an answer has another size than this, and none is postponed. */
static bool postpone_control(struct ppi_peer *peer, struct reader *reader)
{
    struct ppi_control step;
    return read_into(reader, &step, sizeof step) &&
           ppi_postpone(peer, resume_control, &step, sizeof step);
}

static PPI_OUT_OF_LINE bool read_controls(struct ppi_peer *peer, struct reader *reader)
{
    while (left(reader) > 0) {
        const bool must_wait = peer->lane->background.postpones && !is_taken_in_background(reader);
        if (!(must_wait ? postpone_control(peer, reader) : read_control(peer, reader)))
            return false;
    }
    return true;
}

static PPI_OUT_OF_LINE bool read_unnumbered(struct ppi_peer *peer, enum ppi_frame_kind kind,
                                            const struct ppi_header *header)
{
    if (kind == PPI_FRAME_PROBE || kind == PPI_FRAME_ECHO)
        return ppi_probe_take(peer, kind, header->sequence);
    return kind == PPI_FRAME_ACK;
}

static inline void tell_news_if_due(struct ppi_peer *peer)
{
    if (PPI_UNLIKELY(peer->outbox.ack_due || ppi_news_is_owed(peer)))
        ppi_peer_attend_outbox(peer);
}

/* For a frame that costs credit. */
static bool read_payload(struct ppi_peer *peer, enum ppi_frame_kind kind, struct reader *reader)
{
    const uint32_t cost = ppi_cost(sizeof(struct ppi_header) + left(reader));
    const bool is_sound =
        kind == PPI_FRAME_PARCELS ? read_parcels(peer, reader) : read_piece(peer, reader);
    /* Only now, or a handler's reply would return credits that the rest of the frame still needs.
     */
    peer->receipt.received += cost;
    if (PPI_UNLIKELY(peer->receipt.held > 0))
        ppi_bypass_update(peer);
    return is_sound;
}

static void resume_payload(struct ppi_peer *peer, enum ppi_frame_kind kind, const uint8_t *bytes,
                           size_t size)
{
    peer->receipt.postponed -= ppi_cost(sizeof(struct ppi_header) + size);
    if (peer->failure != PP_OK)
        return;
    if (read_payload(peer, kind, &(struct reader){bytes, bytes + size}))
        tell_news_if_due(peer);
    else
        fail_malformed(peer);
}

static void resume_parcels(struct ppi_peer *peer, const void *bytes, size_t size)
{
    resume_payload(peer, PPI_FRAME_PARCELS, bytes, size);
}

static void resume_piece(struct ppi_peer *peer, const void *bytes, size_t size)
{
    resume_payload(peer, PPI_FRAME_PIECE, bytes, size);
}

/* The frame is acknowledged from now on, but its credits return only once it has been read. */
static void postpone_payload(struct ppi_peer *peer, enum ppi_frame_kind kind,
                             const struct reader *reader)
{
    if (ppi_postpone(peer, kind == PPI_FRAME_PARCELS ? resume_parcels : resume_piece, reader->at,
                     left(reader)))
        peer->receipt.postponed += ppi_cost(sizeof(struct ppi_header) + left(reader));
}

static bool read_frame(struct ppi_peer *peer, const struct ppi_header *header,
                       struct reader *reader)
{
    struct ppi_receipt *receipt = &peer->receipt;
    enum ppi_frame_kind kind = (enum ppi_frame_kind)(header->source_and_kind >> PPI_RANK_BITS);
    if (!ppi_outbox_take_news(peer, header))
        return false;
    if (kind == PPI_FRAME_ACK || kind >= PPI_FRAME_PROBE)
        return read_unnumbered(peer, kind, header);
    if (PPI_UNLIKELY(header->sequence != receipt->expected)) {
        /* A replay of what we have. The sender must hear so, or it would keep it for ever. */
        peer->outbox.ack_due = true;
        return ppi_is_before(header->sequence, receipt->expected);
    }

    receipt->expected++;
    if (kind == PPI_FRAME_CONTROL)
        return read_controls(peer, reader);
    if (!ppi_was_granted(peer, receipt->received + receipt->postponed))
        return false;
    if (!peer->lane->background.postpones)
        return read_payload(peer, kind, reader);
    postpone_payload(peer, kind, reader);
    return true;
}

static PPI_OUT_OF_LINE void receive_any(pp_port *lane, const void *frame, size_t size)
{
    struct reader reader = {frame, (const uint8_t *)frame + size};
    struct ppi_header header;
    if (!read_into(&reader, &header, sizeof header))
        return;
    uint32_t source = header.source_and_kind & ((1U << PPI_RANK_BITS) - 1);
    struct ppi_peer *peer = source < (uint32_t)lane->job->size ? lane->peers[source] : NULL;
    if (!peer || peer->failure != PP_OK)
        return;

    if (read_frame(peer, &header, &reader))
        tell_news_if_due(peer);
    else
        fail_malformed(peer);
}

void ppi_receive_without_callbacks(pp_port *lane, const void *frame, size_t size)
{
    receive_any(lane, frame, size);
}

/* ---- A frame of one small parcel, which latency depends on, reads straight down ---- */

/* The source of a frame of parcels that comes in its turn, with nothing waiting ahead of it, while
 * handlers may run. Else NULL. */
static inline struct ppi_peer *source_in_turn(const pp_port *lane, const struct ppi_header *header)
{
    /* Any other kind leaves a number beyond the ranks. */
    const uint32_t source = header->source_and_kind ^ (uint32_t)PPI_FRAME_PARCELS << PPI_RANK_BITS;
    struct ppi_peer *peer = PPI_LIKELY(source < lane->reachable) ? lane->peers[source] : NULL;
    return PPI_LIKELY(peer && peer->failure == PP_OK &&
                      header->sequence == peer->receipt.expected &&
                      ppi_is_before(peer->receipt.received, peer->receipt.granted) &&
                      !peer->receipt.pushing && ppi_list_is_empty(&peer->ordered))
               ? peer
               : NULL;
}

/* Whether content of this size, with some or none of its padding, is just what is `left`. */
static inline bool ends_frame(size_t size, size_t left)
{
    return PPI_LIKELY(left - size < PPI_ALIGNMENT && left <= PPI_MAX_SMALL);
}

static inline void finish_frame(struct ppi_peer *peer)
{
    peer->receipt.received++;
    tell_news_if_due(peer);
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

void ppi_receive(pp_port *lane, const void *frame, size_t size)
{
    const struct ppi_header *header = frame;
    const size_t front_size = sizeof *header + sizeof(struct ppi_record);
    struct ppi_peer *peer = PPI_LIKELY(size >= front_size) ? source_in_turn(lane, header) : NULL;
    if (PPI_UNLIKELY(!peer || peer->outbox.unacknowledged_bytes > 0)) {
        receive_any(lane, frame, size);
        return;
    }
    /* Read once, since a neighbour could change it after the checks. */
    const struct ppi_record record = ppi_record_of(*(const volatile uint64_t *)(header + 1));
    const struct ppi_actions *actions = &lane->job->actions;
    const uint32_t number = record.action & ~PPI_WITH_CALL;
    if (PPI_UNLIKELY(record.count != 1 || number >= actions->numbered ||
                     !ends_frame(ppi_call_size(record) + record.size, size - front_size) ||
                     !ppi_outbox_take_news(peer, header))) {
        receive_any(lane, frame, size);
        return;
    }

    const uint8_t *content = (const uint8_t *)frame + front_size;
    if (PPI_LIKELY(!(record.action & PPI_WITH_CALL))) {
        peer->receipt.expected++;
        receive_parcel(peer, actions->by_number[number], record.size, content);
    } else if (PPI_LIKELY(!ppi_has_waiting_replies(peer))) {
        peer->receipt.expected++;
        receive_call(peer, actions->by_number[number], record.size, content);
    } else {
        receive_any(lane, frame, size);
    }
}
