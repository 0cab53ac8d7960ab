/* Sends accesses as parcels of a built-in action, which gives them coalescing, credits and
 * retransmission. Answers arrive as control messages, so a parcel that is stuck at this rank cannot
 * delay them. serve.c is the owner's side. */
#include "core/memory/request.h"

#include "core/link/control_bytes.h"
#include "core/memory/spans.h"
#include "core/parcels/async_error.h"

/* With a window of bytes, this bounds the answers that the owner may have to buffer. */
enum { MAX_REQUESTS = 1024 };

static bool reads(const struct ppi_access_args *args)
{
    return args->opcode == PPI_GET || (ppi_is_atomic(args->opcode) && args->local);
}

static bool has_room_for_answers(const struct ppi_peer *peer)
{
    return peer->memory.requested_count < MAX_REQUESTS &&
           peer->memory.requested_bytes < ppi_control_bytes_window(peer);
}

static bool has_room(const struct ppi_peer *peer)
{
    return !ppi_outbox_is_backed_up(&peer->outbox) && has_room_for_answers(peer);
}

/* Answers leave ahead of the owner's parcels, so on a full link a long get would starve those
 * parcels. At intervals a get therefore waits for all of its answers before it asks for more. */
static bool must_drain(const struct ppi_access *access, uint64_t size)
{
    enum { DRAIN_INTERVAL = 4 * PPI_MIB };
    return access->args.opcode == PPI_GET && access->in_flight > 0 &&
           (access->started - 1) / DRAIN_INTERVAL != (access->started - 1 + size) / DRAIN_INTERVAL;
}

/* Where the link copies frames, a long put goes there straight from the program's memory. */
static bool send_directly(struct ppi_peer *peer, struct ppi_record record,
                          struct ppi_request_header header, pp_chunk payload)
{
    struct {
        struct ppi_front front;
        struct ppi_request_header header;
    } start = {{.record = ppi_record_word(record)}, header};
    if (payload.size < PPI_LONG_COPY || !ppi_main_rail(peer)->caps.lossless)
        return false;
    ppi_burst_flush(peer);
    return !ppi_open_frame(peer) && ppi_outbox_send_parts(peer, PPI_FRAME_PARCELS, &start,
                                                          sizeof start, payload.data, payload.size);
}

/* Returns false if memory has run out. */
static bool send_in_burst(struct ppi_peer *peer, struct ppi_record record,
                          const struct ppi_request_header *header, pp_chunk payload, bool is_signal)
{
    /* A signal tells the target that work can begin, and the sender may compute next, so flush
     * it. */
    const bool is_urgent = is_signal || ppi_burst_is_urgent(peer, record.size);
    uint8_t *place = ppi_burst_add_record(peer, record, ppi_stride(record.size));
    if (!place)
        return false;
    memcpy(place, header, sizeof *header);
    ppi_buffer_read(ppi_buffer_of(payload.data, payload.size), 0, place + sizeof *header,
                    payload.size);
    if (is_urgent) {
        ppi_burst_flush(peer);
        ppi_burst_note_sent(peer);
    }
    return true;
}

/* Sends one request. Returns false if memory has run out. */
static bool send_range(struct ppi_peer *peer, const struct ppi_access_args *args,
                       struct ppi_range range, bool is_last, unsigned flags)
{
    const enum ppi_opcode opcode =
        args->opcode == PPI_PUT_SIGNAL && !is_last ? PPI_PUT : args->opcode;
    const struct ppi_request_header header = {
        .region = args->region,
        .offset_and_opcode = (args->offset + range.start) << PPI_OFFSET_SHIFT | opcode |
                             (ppi_is_atomic(opcode) && args->local ? PPI_FETCHES : 0U) | flags,
        .value = opcode == PPI_GET ? range.size : args->value,
    };
    const pp_chunk payload = ppi_is_put(opcode)  ? (pp_chunk){args->local + range.start, range.size}
                             : opcode == PPI_GET ? (pp_chunk){0}
                                                 : (pp_chunk){&args->expected, sizeof(uint64_t)};
    const struct ppi_record record = {PPI_REQUEST, (uint16_t)(sizeof header + payload.size), 1};
    if (!send_directly(peer, record, header, payload) &&
        !send_in_burst(peer, record, &header, payload, opcode == PPI_PUT_SIGNAL))
        return false;
    ppi_count_traffic(peer, PPI_OWN_SENT, 1);
    if (opcode == PPI_PUT_SIGNAL)
        ppi_count(peer->lane,
                  range.size == args->size ? PPI_SIGNALS_IN_FRAMES : PPI_SIGNALS_FOLLOWING, 1);
    return true;
}

bool ppi_request_try_unanswered(struct ppi_peer *peer, const struct ppi_access_args *args)
{
    return !reads(args) && has_room(peer) &&
           send_range(peer, args, (struct ppi_range){0, args->size}, true, 0);
}

/* Long puts are cut evenly, so that none ends in a request of a few bytes. */
static uint64_t next_size(const struct ppi_peer *peer, enum ppi_opcode opcode, uint64_t left)
{
    if (opcode == PPI_GET)
        return ppi_min(left, PPI_SHORT_PART);
    const uint64_t most = ppi_burst_room(&peer->burst) - sizeof(struct ppi_request_header);
    if (left <= most)
        return left;
    const uint64_t count = (left + most - 1) / most;
    return (left + count - 1) / count;
}

enum ppi_attempt ppi_request_start(struct ppi_access *access)
{
    struct ppi_peer *peer = access->peer;
    struct ppi_range range = ppi_access_next(access);
    const struct ppi_access_args *args = ppi_access_resolve(access, &range);
    range.size = next_size(peer, args->opcode, range.size);
    if (!has_room(peer) || must_drain(access, range.size))
        return PPI_PART_BLOCKED;
    /* Requests are performed in order, and a region that refuses one refuses all later ones. So
     * only the last request of a put reports, even if it has no bytes. */
    if (ppi_is_put(args->opcode)) {
        access->needs_last_part = true;
        access->needs_requests |= !access->spans;
    }
    const bool is_last = ppi_access_would_end(access, range.size);
    const bool is_quiet = ppi_is_put(args->opcode) && !is_last;
    const bool wants_answer = !is_quiet && (access->completion || reads(args));
    struct ppi_part *part = wants_answer ? ppi_part_new(access, range.size, is_last) : NULL;
    if (wants_answer && !part)
        return PPI_PART_CONTINUE;

    if (!send_range(peer, args, range, is_last,
                    wants_answer ? PPI_WANTS_ANSWER
                    : is_quiet   ? PPI_IS_QUIET
                                 : 0U)) {
        access->status = PP_ERR_MEMORY;
        if (part)
            ppi_part_free(part);
    } else if (!part) {
        ppi_access_consume(access, range.size, is_last);
    } else {
        part->unread = reads(args) && range.size > 0
                           ? ppi_buffer_of(args->local + range.start, range.size)
                           : ppi_buffer_of(NULL, 0);
        peer->memory.requested_count++;
        peer->memory.requested_bytes += part->unread.size;
        ppi_part_note_start(part, &peer->memory.requested);
    }
    return PPI_PART_CONTINUE;
}

bool ppi_request_take_answer(struct ppi_peer *peer, struct ppi_control_bytes answer,
                             const void *bytes)
{
    const pp_status status = (pp_status)answer.status;
    if (status != PP_OK && status != PP_ERR_ACCESS)
        return false;
    if (answer.kind == PPI_CONTROL_ACCESS_ERROR) {
        ppi_async_error_note(peer, PP_ERR_ACCESS);
        ppi_peer_count_handled(peer);
        return true;
    }
    struct ppi_part *part = ppi_list_first(&peer->memory.requested);
    if (!part || answer.size > (status == PP_OK ? part->unread.size : 0))
        return false;
    ppi_buffer_write(part->unread, 0, bytes, answer.size);
    const uint64_t settled = status == PP_OK ? answer.size : part->unread.size;
    if (!has_room_for_answers(peer))
        ppi_peer_schedule_outbox(peer);
    peer->memory.requested_bytes -= settled;
    if (settled < part->unread.size) {
        part->unread = ppi_buffer_of(part->unread.data + settled, part->unread.size - settled);
        return settled > 0;
    }
    peer->memory.requested_count--;
    ppi_part_end(part, status);
    return true;
}
