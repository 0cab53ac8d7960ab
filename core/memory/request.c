/* Sends accesses as parcels of a built-in action, which gives them coalescing, credits and
 * retransmission. Answers arrive as control messages, so a parcel that is stuck at this rank cannot
 * delay them. serve.c is the owner's side. */
#include "core/memory/request.h"

#include "core/parcels/async_error.h"

/* Bounds the answers that the owner may have to buffer, to about 1 MiB. */
enum { MAX_REQUESTS = 256 };

static bool reads(const struct ppi_access_args *args)
{
    return args->opcode == PPI_GET || (ppi_is_atomic(args->opcode) && args->local);
}

static bool has_room(const struct ppi_peer *peer)
{
    return !ppi_outbox_is_backed_up(&peer->outbox) && peer->memory.requested_count < MAX_REQUESTS;
}

/* Answers leave ahead of the owner's parcels, so on a full link a long get would starve those
 * parcels. At intervals a get therefore waits for all of its answers before it asks for more. */
static bool must_drain(const struct ppi_access *access)
{
    enum { DRAIN_INTERVAL = 2 * PPI_MIB };
    return access->args.opcode == PPI_GET && access->in_flight > 0 &&
           access->started % DRAIN_INTERVAL < PPI_MAX_REQUEST_DATA;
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
    const size_t size = sizeof header + payload.size;

    /* A signal tells the target that work can begin, and the sender may compute next, so flush
     * it. */
    bool is_urgent = opcode == PPI_PUT_SIGNAL || ppi_burst_is_urgent(peer, size);
    uint8_t *place = ppi_burst_add_record(peer, (struct ppi_record){PPI_REQUEST, (uint16_t)size, 1},
                                          ppi_stride(size));
    if (!place)
        return false;
    memcpy(place, &header, sizeof header);
    ppi_buffer_read_short(ppi_buffer_of(payload.data, payload.size), place + sizeof header);
    ppi_count_traffic(peer, PPI_OWN_SENT, 1);
    if (opcode == PPI_PUT_SIGNAL)
        ppi_count(peer->lane,
                  range.size == args->size ? PPI_SIGNALS_IN_FRAMES : PPI_SIGNALS_FOLLOWING, 1);
    if (is_urgent) {
        ppi_burst_flush(peer);
        ppi_burst_note_sent(peer);
    }
    return true;
}

bool ppi_request_try_unanswered(struct ppi_peer *peer, const struct ppi_access_args *args)
{
    return !reads(args) && has_room(peer) &&
           send_range(peer, args, (struct ppi_range){0, args->size}, true, 0);
}

enum ppi_attempt ppi_request_start(struct ppi_access *access)
{
    struct ppi_peer *peer = access->peer;
    if (!has_room(peer) || must_drain(access))
        return PPI_PART_BLOCKED;
    struct ppi_range range = ppi_access_next(access);
    range.size = ppi_min(range.size, PPI_MAX_REQUEST_DATA);
    bool is_last = ppi_access_would_end(access, range.size);
    bool wants_answer = access->completion || reads(&access->args);
    /* Only the last request of a range reports an error. Each range needs its own report, because
     * the other ranges may go by RMA. */
    const bool is_quiet = range.size < ppi_access_next(access).size;
    const unsigned flags = wants_answer ? PPI_WANTS_ANSWER : is_quiet ? PPI_IS_QUIET : 0U;
    struct ppi_part *part = ppi_part_new(access, range.size, is_last);
    if (!part)
        return PPI_PART_CONTINUE;

    if (!send_range(peer, &access->args, range, is_last, flags)) {
        access->status = PP_ERR_MEMORY;
    } else if (!wants_answer) {
        ppi_access_consume(access, range.size, is_last);
    } else {
        peer->memory.requested_count++;
        ppi_part_note_start(part, &peer->memory.requested);
        return PPI_PART_CONTINUE;
    }
    ppi_part_free(part);
    return PPI_PART_CONTINUE;
}

bool ppi_request_take_answer(struct ppi_peer *peer, const struct ppi_answer *answer)
{
    const pp_status status = (pp_status)answer->status;
    if (status != PP_OK && status != PP_ERR_ACCESS)
        return false;
    if (answer->kind == PPI_CONTROL_ACCESS_ERROR) {
        ppi_async_error_note(peer, PP_ERR_ACCESS);
        ppi_peer_count_handled(peer);
        return true;
    }
    struct ppi_part *part = ppi_list_first(&peer->memory.requested);
    if (!part)
        return false;
    const struct ppi_access_args *args = &part->access->args;
    if (answer->size != (status == PP_OK && reads(args) ? part->range.size : 0))
        return false;
    if (answer->size > 0)
        ppi_buffer_write_short(ppi_buffer_of(args->local + part->range.start, answer->size),
                               answer + 1);
    if (peer->memory.requested_count-- == MAX_REQUESTS)
        ppi_peer_schedule_outbox(peer);
    ppi_part_end(part, status);
    return true;
}
