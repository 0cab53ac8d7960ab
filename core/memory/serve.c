/* Validates a request against the region, performs it directly from the frame, and answers. */
#include "core/memory/serve.h"

#include "core/link/control_bytes.h"
#include "core/link/peer_loss.h"
#include "core/memory/region.h"
#include "core/state/buffer.h"

struct request {
    const struct ppi_request_header *header;
    enum ppi_opcode opcode;
    unsigned flags;
    uint64_t offset, size;
};

uint64_t ppi_apply_atomic(void *word, enum ppi_opcode opcode, uint64_t operand, uint64_t expected)
{
    _Atomic uint64_t *target = word;
    if (opcode == PPI_ADD)
        return atomic_fetch_add(target, operand);
    if (opcode == PPI_SWAP)
        return atomic_exchange(target, operand);
    atomic_compare_exchange_strong(target, &expected, operand);
    return expected;
}

/* Returns false if the request is malformed. */
static bool read_request(const pp_parcel *parcel, struct request *request)
{
    const struct ppi_request_header *header = parcel->data;
    if (parcel->size < sizeof *header)
        return false;
    *request = (struct request){
        .header = header,
        .opcode = header->offset_and_opcode & PPI_OPCODE_MASK,
        .flags = header->offset_and_opcode & (PPI_FETCHES | PPI_WANTS_ANSWER | PPI_IS_QUIET),
        .offset = header->offset_and_opcode >> PPI_OFFSET_SHIFT,
        .size = parcel->size - sizeof *header,
    };
    if (PPI_LIKELY(ppi_is_put(request->opcode)))
        return true;
    if (request->opcode != PPI_GET)
        return ppi_is_atomic(request->opcode) && request->size == sizeof(uint64_t);
    request->size = header->value;
    return request->size <= PPI_SHORT_PART;
}

static bool is_allowed(const struct ppi_region *region, const struct request *request)
{
    if (!ppi_is_within(request->offset, request->size, region->size) ||
        ppi_rights_for(request->opcode, request->flags & PPI_FETCHES) & ~region->rights)
        return false;
    if (request->opcode == PPI_PUT_SIGNAL)
        return region->on_signal != NULL;
    return !ppi_is_atomic(request->opcode) ||
           ((uintptr_t)region->data + request->offset) % sizeof(uint64_t) == 0;
}

static PPI_OUT_OF_LINE void answer(struct ppi_peer *peer, unsigned flags, pp_status status,
                                   const void *bytes, size_t size)
{
    const bool is_wanted = flags & PPI_WANTS_ANSWER;
    ppi_control_bytes_send(peer, is_wanted ? PPI_CONTROL_ANSWER : PPI_CONTROL_ACCESS_ERROR, status,
                           bytes, size);
    /* The origin does not wait for an ACCESS_ERROR, so quiescence must wait for it. */
    if (!is_wanted && !ppi_peer_is_lost(peer))
        ppi_peer_count_sent(peer);
}

static void perform(struct ppi_peer *peer, const struct ppi_region *region,
                    const struct request *request)
{
    const struct ppi_request_header *header = request->header;
    uint8_t *place = request->size > 0 ? region->data + request->offset : NULL;
    uint64_t previous;
    pp_chunk result = {0};
    if (request->opcode == PPI_GET) {
        result = (pp_chunk){place, request->size};
    } else if (ppi_is_atomic(request->opcode)) {
        previous = ppi_apply_atomic(place, request->opcode, header->value,
                                    *(const uint64_t *)(header + 1));
        result = (pp_chunk){&previous, request->flags & PPI_FETCHES ? sizeof previous : 0};
    } else {
        ppi_buffer_write(ppi_buffer_of(place, request->size), 0, header + 1, request->size);
    }
    /* Signal before answering, because a queued answer would keep the callback's sends off the fast
     * path. */
    if (request->opcode == PPI_PUT_SIGNAL)
        ppi_region_signal(region, peer->lane, peer->rank, header->value);
    if (request->flags & PPI_WANTS_ANSWER)
        answer(peer, request->flags, PP_OK, result.data, result.size);
}

static PPI_OUT_OF_LINE void serve_general(pp_port *lane, const pp_parcel *parcel)
{
    struct ppi_peer *peer = lane->handling_peer;
    struct request request;
    if (PPI_UNLIKELY(!read_request(parcel, &request))) {
        ppi_peer_lose(peer, PP_ERR_PROVIDER, "it sent a malformed access");
        return;
    }
    struct ppi_view *view;
    pp_status status = ppi_view_get(lane, request.header->region, &view);
    if (PPI_LIKELY(status == PP_OK && is_allowed(view->region, &request)))
        perform(peer, view->region, &request);
    /* A refusal would not do: a later part might succeed, and then signal a put that has a hole. */
    else if (status == PP_ERR_MEMORY)
        ppi_peer_lose_for_memory(peer);
    else if (!(request.flags & PPI_IS_QUIET))
        answer(peer, request.flags, PP_ERR_ACCESS, NULL, 0);
}

/* The fast path serves a put of one word with a signal, as ppi_request_send_alone sends it. */
void ppi_serve(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    const struct ppi_request_header *header = parcel->data;
    const size_t size = sizeof(uint64_t);
    const struct ppi_view *view =
        parcel->size == sizeof *header + size &&
                header->offset_and_opcode % (1 << PPI_OFFSET_SHIFT) == PPI_PUT_SIGNAL
            ? ppi_table_find(&lane->memory.views, header->region)
            : NULL;
    const uint64_t offset = view ? header->offset_and_opcode >> PPI_OFFSET_SHIFT : 0;
    if (PPI_UNLIKELY(!view || offset + size > view->signal_limit)) {
        serve_general(lane, parcel);
        return;
    }
    memcpy(view->data + offset, header + 1, size);
    ppi_region_signal(view->region, lane, parcel->source, header->value);
}
