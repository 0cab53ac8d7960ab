/* Scripts in which the peer plays its part in each exchange of wire-format.md, and then some
 * in which it lies. */
#include "core/memory/wire.h"
#include "tests/fuzz/frames.h"

enum { FIRST_EPOCH = 3, PIECE = 100 };
#define FIRST_CALL (UINT64_C(1) << 32)

struct input peers_roster(void)
{
    static const struct {
        struct ppi_record record;
        struct ppi_envelope envelope;
        uint32_t sets, ranks;
        uint64_t set_size;
        char set[8];
    } message = {
        {PPI_COLLECTIVE, sizeof message - sizeof message.record - 1, 1}, {0}, 1, 1, 7, "\1plain"};
    return (struct input){(const uint8_t *)&message, sizeof message};
}

/* ---- Words for scripts ---- */

static size_t last_cue; /* Where it is in the draft, or 0. */

static void end_cue(void)
{
    const uint16_t size = (uint16_t)(draft.size - last_cue - sizeof(struct cue));
    if (last_cue > 0)
        memcpy(draft.bytes + last_cue + offsetof(struct cue, size), &size, sizeof size);
    last_cue = 0;
}

/* What is put next belongs to it. */
static void cue(enum cue_kind kind, unsigned detail)
{
    end_cue();
    last_cue = draft.size;
    PUT(struct cue, (uint8_t)kind, (uint8_t)detail, 0);
}

static void on(enum rail_kind kind)
{
    PUT(uint8_t, (uint8_t)kind);
}

static void end(const char *name, int expected)
{
    end_cue();
    seed(name, expected);
}

static void zeros(size_t size)
{
    while (size-- > 0)
        PUT(uint8_t, 0);
}

static void record(uint32_t action, size_t size, uint16_t count)
{
    cue(FRAME, PPI_FRAME_PARCELS);
    PUT(struct ppi_record, action, (uint16_t)size, count);
}

static void call(uint32_t action, uint64_t id)
{
    record(action | PPI_WITH_CALL, SMALL, 1);
    PUT(uint64_t, id);
    zeros(SMALL);
}

#define ANNOUNCE(action, ...) (record(action, 0, 0), PUT(struct ppi_announcement, __VA_ARGS__))
#define CONTROL(...) (cue(FRAME, PPI_FRAME_CONTROL), PUT(struct ppi_control, __VA_ARGS__))
#define STEP(kind, ...)             \
    (cue(FRAME, PPI_FRAME_CONTROL), \
     PUT(struct ppi_region_control, kind, 0, FIRST_EPOCH, __VA_ARGS__))

/* With a body for the placer, a copied chunk and a borrowed one. */
static void announce_chunks(uint32_t action, uint64_t body, uint32_t offer)
{
    ANNOUNCE(action, 2 * SMALL + LARGE, SMALL, 48, 0, LARGE, .chunk_count = 2, .offer = offer);
    PUT(uint64_t, body);
    PUT(struct ppi_chunk_entry, SMALL, 0);
    PUT(struct ppi_chunk_entry, LARGE, 1);
    zeros(SMALL);
}

static void announce_short_chunks(void)
{
    ANNOUNCE(PLAIN, 2 * SMALL, 0, 32, 0, 2 * PPI_CACHE_LINE, .chunk_count = 2, .offer = 1);
    PUT(struct ppi_chunk_entry, SMALL, 1);
    PUT(struct ppi_chunk_entry, SMALL, 1);
}

static void request(uint64_t region, unsigned verb, uint64_t value, size_t size)
{
    record(PPI_REQUEST, sizeof(struct ppi_request_header) + size, 1);
    PUT(struct ppi_request_header, region, 8 << PPI_OFFSET_SHIFT | verb, value);
    zeros(size);
}

static void answer(uint16_t kind, pp_status status, uint32_t size)
{
    cue(FRAME, PPI_FRAME_CONTROL);
    PUT(struct ppi_control_bytes, kind, (uint16_t)status, size);
    zeros(size);
}

static void collective_message(struct ppi_envelope envelope, size_t size)
{
    record(PPI_COLLECTIVE, sizeof envelope + size, 1);
    put(&envelope, sizeof envelope);
    zeros(size);
}

static const struct ppi_collective_args large_sum = {LARGE, .kind = PPI_ALLREDUCE,
                                                     .type = PP_UINT64};

/* One half of a large allreduce: as an offer, or else in frames. */
static void segment(uint32_t flow, bool is_offered)
{
    const struct ppi_envelope envelope = {.kind = PPI_MESSAGE_SEGMENT, .args = large_sum};
    const size_t body = sizeof envelope + sizeof(struct ppi_segment), part = 2 * PPI_KIB;
    for (uint64_t offset = 0; !is_offered && offset < LARGE / 2; offset += part) {
        record(PPI_COLLECTIVE, body + part, 1);
        put(&envelope, sizeof envelope);
        PUT(struct ppi_segment, flow, false, LARGE / 2, offset);
        zeros(part);
    }
    if (!is_offered)
        return;
    ANNOUNCE(PPI_COLLECTIVE, body + LARGE / 2, body, body + 16, 0, LARGE / 2, .chunk_count = 1,
             .offer = 1 + (uint32_t)flow);
    put(&envelope, sizeof envelope);
    PUT(struct ppi_segment, flow, false, LARGE / 2, 0);
    PUT(struct ppi_chunk_entry, LARGE / 2, 1);
    cue(LANDING, 0);
}

static void round_of(uint32_t sequence, struct ppi_collective_args args, size_t size)
{
    collective_message((struct ppi_envelope){.sequence = sequence, PPI_MESSAGE_ROUND, args}, size);
}

/* ---- Scripts ---- */

static void parcels(void)
{
    on(LIKE_TCP);
    record(PLAIN, 5, 2);
    zeros(16);
    PUT(struct ppi_record, KEPT, 0, 2);
    zeros(16);
    cue(RAW_FRAME, 0);
    PUT(struct ppi_header, 1 | PPI_FRAME_PARCELS << PPI_RANK_BITS, .sequence = 1);
    CONTROL(.kind = PPI_CONTROL_ACK_REQUEST);
    CONTROL(.kind = PPI_CONTROL_BYPASS, .credit = 9, .is_open = 1, .is_throttling = 1);
    CONTROL(.kind = PPI_CONTROL_GOODBYE);
    end("small_parcels", 3);

    on(LIKE_TCP);
    cue(PAUSE, 20);
    cue(FRAME, PPI_FRAME_PROBE);
    cue(FRAME, PPI_FRAME_ECHO);
    end("probes", 0);

    on(LIKE_TCP);
    ANNOUNCE(PLACED, SMALL + PIECE, SMALL, 24 + 104, .chunk_count = 1);
    PUT(uint64_t, PLACE);
    cue(FRAME, PPI_FRAME_PIECE);
    PUT(struct ppi_chunk_entry, PIECE, 0);
    zeros(4);
    cue(FRAME, PPI_FRAME_PIECE);
    zeros(PIECE);
    end("pieces", 1);

    on(LIKE_SHM);
    ANNOUNCE(KEPT, LARGE, LARGE, LARGE, .packed_address = 1, .call = 5, .offer = 1);
    call(KEPT, 6);
    announce_chunks(UNORDERED, 0, 2);
    cue(LANDING, 0);
    cue(LANDING, 0);
    end("fetched_packed_payload", 2);

    on(LIKE_VERBS);
    announce_chunks(PLACED, DECLINE, 1);
    announce_chunks(PLACED, FORGET, 2);
    announce_chunks(PLACED, PLACE, 3);
    cue(BREAK, 0);
    cue(HELLO, 0);
    PUT(struct ppi_hello, .source = 1, .epoch = 100);
    cue(LANDING, 0);
    end("placer_and_new_link", 1);

    on(LIKE_TCP);
    cue(OPERATION, POST_LARGE);
    CONTROL(PPI_CONTROL_GRANT, .epoch = FIRST_EPOCH, .offer = 1, .part = 1, .tag = 3,
            .size = LARGE);
    CONTROL(PPI_CONTROL_FINISH, .offer = 1);
    CONTROL(PPI_CONTROL_CLOSED, .epoch = FIRST_EPOCH);
    end("offer", 1);

    on(LIKE_TCP);
    announce_short_chunks();
    answer(PPI_CONTROL_PULLED, PP_OK, SMALL);
    answer(PPI_CONTROL_PULLED, PP_OK, SMALL);
    end("pulled_chunks", 1);

    on(LIKE_SHM);
    for (int i = 0; i < 4; i++)
        cue(OPERATION, CALL);
    call(PLAIN, 9);
    announce_chunks(PLACED, PUT_OFF, 1);
    call(PLAIN, 10);
    call(PPI_REPLY, FIRST_CALL);
    ANNOUNCE(PPI_REPLY, SMALL, SMALL, SMALL, .call = FIRST_CALL + 1);
    zeros(SMALL);
    CONTROL(PPI_CONTROL_REFUSAL, .status = PP_ERR_REFUSED, .call = FIRST_CALL + 2);
    cue(PAUSE, 100);
    end("calls", 3);
}

static void accesses(void)
{
    on(LIKE_SHM);
    request(OPEN_REGION, PPI_PUT | PPI_WANTS_ANSWER, 0, 20);
    request(OPEN_REGION, PPI_PUT_SIGNAL, 1, SMALL);
    request(OPEN_REGION, PPI_GET | PPI_WANTS_ANSWER, PPI_MAX_REQUEST_DATA, 0);
    request(OPEN_REGION, PPI_COMPARE_SWAP | PPI_FETCHES | PPI_WANTS_ANSWER, 1, SMALL);
    request(READ_ONLY_REGION, PPI_PUT, 0, 0);
    STEP(PPI_CONTROL_ATTACH, .region = OPEN_REGION);
    cue(OPERATION, REVOKE);
    end("requests", 2);

    on(LIKE_TCP);
    STEP(PPI_CONTROL_ATTACH, .region = OPEN_REGION);
    cue(TAG, 0);
    PUT(uint64_t, 1 << PPI_SIGNAL_ID_SHIFT | PPI_SIGNAL_WANTS_ACK);
    STEP(PPI_CONTROL_GET, .number = 3, .region = OPEN_REGION, .size = LARGE);
    cue(OPERATION, REVOKE);
    STEP(PPI_CONTROL_DETACHED, .region = OPEN_REGION);
    end("importer", 2);

    on(LIKE_TCP);
    cue(OPERATION, PUT_SMALL);
    cue(OPERATION, GET_SMALL);
    cue(OPERATION, FETCH_AND_ADD);
    answer(PPI_CONTROL_ANSWER, PP_OK, 0);
    answer(PPI_CONTROL_ANSWER, PP_OK, SMALL);
    answer(PPI_CONTROL_ACCESS_ERROR, PP_ERR_ACCESS, 0);
    answer(PPI_CONTROL_ANSWER, PP_OK, SMALL);
    end("answers", 3);

    for (enum rail_kind kind = LIKE_TCP; kind <= LIKE_VERBS; kind++) {
        on(kind);
        cue(OPERATION, PUT_LARGE);
        STEP(PPI_CONTROL_ATTACHED, PPI_BY_RMA, 1, .region = THEIR_REGION);
        cue(OPERATION, GET_LARGE);
        cue(LANDING, 0);
        cue(OPERATION, SIGNAL);
        STEP(PPI_CONTROL_TAKEN, .number = 1);
        cue(OPERATION, SIGNAL);
        STEP(PPI_CONTROL_REVOKE, .region = THEIR_REGION);
        STEP(PPI_CONTROL_SETTLED, .number = 2);
        end(kind == LIKE_TCP ? "rma_with_grants" : "rma_with_reads", 4);
    }

    for (uint32_t way = PPI_BY_COPY; way <= PPI_BY_MAPPING; way++) {
        on(LIKE_SHM);
        cue(OPERATION, PUT_LARGE);
        STEP(PPI_CONTROL_ATTACHED, way, 0, THEIR_REGION, 0, REGION_SIZE, .address = 1);
        cue(OPERATION, GET_LARGE);
        cue(OPERATION, FETCH_AND_ADD);
        STEP(PPI_CONTROL_REVOKE, .region = THEIR_REGION);
        end(way == PPI_BY_COPY ? "copies" : "mapping", way == PPI_BY_COPY ? 2 : 3);
    }
}

static void collectives(void)
{
    const struct ppi_collective_args small = {SMALL, .kind = PPI_ALLREDUCE, .type = PP_UINT64};
    on(LIKE_TCP);
    cue(OPERATION, REDUCE_SMALL);
    round_of(0, small, SMALL);
    cue(OPERATION, BARRIER);
    round_of(1, small, SMALL);
    cue(OPERATION, BARRIER);
    record(PPI_COLLECTIVE, sizeof(struct ppi_envelope) + sizeof(struct ppi_mismatch), 1);
    PUT(struct ppi_envelope, .sequence = 2, .kind = PPI_MESSAGE_MISMATCH);
    PUT(struct ppi_mismatch, {0, 1}, {small, {.kind = PPI_BROADCAST}});
    cue(OPERATION, BARRIER);
    collective_message((struct ppi_envelope){.sequence = 3, .kind = PPI_MESSAGE_ABORT},
                       sizeof(struct ppi_abort));
    end("collective_messages", 1);

    for (int is_offered = 0; is_offered <= 1; is_offered++) {
        on(LIKE_VERBS);
        cue(OPERATION, REDUCE_LARGE);
        round_of(0, large_sum, 0);
        segment(1, is_offered);
        segment(2, is_offered);
        end(is_offered ? "offered_segments" : "eager_segments", 1);
    }

    const struct ppi_collective_args counts = {2 * SMALL, .kind = PPI_QUIESCENCE,
                                               .type = PP_UINT64};
    on(LIKE_SHM);
    cue(OPERATION, CLOSE);
    round_of(0, counts, counts.size);
    round_of(1, counts, counts.size);
    CONTROL(.kind = PPI_CONTROL_GOODBYE);
    end("close", 1);

    on(LIKE_TCP);
    CONTROL(PPI_CONTROL_COUNT, .sent = 1, .received = 1);
    CONTROL(PPI_CONTROL_RECOUNT, .sent = 1, .received = 1);
    cue(PAUSE, 100);
    end("survivors", 0);
}

static void lies(void)
{
    on(LIKE_TCP);
    ANNOUNCE(PLAIN, SMALL, 2 * MAX_PARCEL_SIZE, 2 * MAX_PARCEL_SIZE, .packed_address = 1,
             .offer = 1);
    end("body_over_its_payload", REFUSED);

    on(LIKE_TCP);
    ANNOUNCE(PLACED, SMALL, 0, 16, 0, UINT32_MAX, .chunk_count = 1, .offer = 1);
    PUT(struct ppi_chunk_entry, INT32_MAX, 1);
    end("chunk_over_its_payload", REFUSED);

    on(LIKE_TCP);
    ANNOUNCE(PLACED, SMALL, 0, 16 + SMALL, .chunk_count = 1);
    PUT(struct ppi_chunk_entry, PIECE, 0);
    zeros(SMALL);
    end("bad_list_is_read_once", REFUSED);

    on(LIKE_TCP);
    cue(OPERATION, POST_LARGE);
    CONTROL(PPI_CONTROL_GRANT, .epoch = FIRST_EPOCH, .offer = 1, .part = 1, .tag = 3);
    end("grant_of_nothing", REFUSED);

    on(LIKE_SHM);
    cue(OPERATION, POST_LARGE);
    CONTROL(PPI_CONTROL_GRANT, .epoch = FIRST_EPOCH, .offer = 1, .part = 1, .size = LARGE);
    end("grant_with_no_tag", REFUSED);

    on(LIKE_TCP);
    announce_short_chunks();
    answer(PPI_CONTROL_PULLED, PP_OK, 2 * SMALL);
    end("pulled_bytes_of_two_chunks", REFUSED);

    on(LIKE_TCP);
    cue(OPERATION, POST_LARGE);
    CONTROL(PPI_CONTROL_PULL, .offer = 1, .part_count = 2, .part = 1);
    end("pull_past_the_last_chunk", REFUSED);

    on(LIKE_TCP);
    STEP(PPI_CONTROL_ATTACH, .region = OPEN_REGION);
    STEP(PPI_CONTROL_GET, .number = 3, .region = OPEN_REGION);
    end("get_of_nothing", REFUSED);

    on(LIKE_VERBS);
    cue(OPERATION, SIGNAL);
    STEP(PPI_CONTROL_ATTACHED, PPI_BY_RMA, 1 << 14, .region = THEIR_REGION);
    end("slot_wider_than_its_place", REFUSED);

    on(LIKE_SHM);
    cue(OPERATION, FETCH_AND_ADD);
    STEP(PPI_CONTROL_ATTACHED, PPI_BY_MAPPING, 0, THEIR_REGION, 0, REGION_SIZE, .key = 1);
    end("mapping_that_misaligns_a_word", 0);
}

void fuzz_seeds(void)
{
    parcels();
    accesses();
    collectives();
    lies();
}
