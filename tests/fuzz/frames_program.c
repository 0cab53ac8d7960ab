/* The program on the fuzzed lane. It checks what the public headers promise it, whatever the peer
 * sends: sizes that are true, memory that is there, and one end to each thing that it began. */
#include "core/engine/life_cycle.h"
#include "core/memory/remote.h"
#include "tests/fuzz/frames.h"

enum { CALL_TIMEOUT_MS = 500, MOST_PLACED = PPI_MIB };

static struct {
    pp_action plain;
    uint8_t *open_region, *read_only_region;
    pp_remote ours, theirs;
    const pp_parcel *kept;
    int pending, placed, successes;
} program;

static void look_at_parcel(const pp_parcel *parcel)
{
    require(parcel->source == 1);
    if (parcel->status != PP_OK)
        return;
    require((uintptr_t)parcel->data % 8 == 0);
    look_at(parcel->data, parcel->size);
    for (size_t i = 0; i < parcel->chunk_count; i++)
        look_at(parcel->chunks[i].data, parcel->chunks[i].size);
}

/* ---- Callbacks ---- */

static void on_plain(pp_port *lane, const pp_parcel *parcel, void *user)
{
    (void)user;
    look_at_parcel(parcel);
    program.successes += parcel->status == PP_OK;
    if (parcel->status == PP_OK && parcel->size > 0)
        pp_reply(lane, parcel, parcel->data, parcel->size);
}

static void on_kept(pp_port *lane, const pp_parcel *parcel, void *user)
{
    if (program.kept)
        on_plain(lane, program.kept, user);
    pp_release(lane, program.kept);
    program.kept = NULL;
    pp_keep(lane, parcel, &program.kept);
}

static pp_status place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)lane, (void)user;
    look_at(parcel->data, parcel->size);
    const int answer = parcel->size ? *(const uint8_t *)parcel->data % PLACER_ANSWERS : PLACE;
    uint64_t total = 0;
    for (size_t i = 0; i < parcel->chunk_count; i++)
        require(!__builtin_add_overflow(total, chunks[i].size, &total));
    /* A placer may count on that setting. An eager payload is in our memory already. */
    require(total <= MAX_PARCEL_SIZE + MOST_PLACED);
    if (answer == PUT_OFF || answer == DECLINE)
        return answer == PUT_OFF ? PP_AGAIN : PP_ERR_REFUSED;
    uint8_t *room = *context = allocate_exactly(total);
    for (size_t i = answer == FORGET; i < parcel->chunk_count; room += chunks[i++].size)
        chunks[i].data = room;
    program.placed++;
    return PP_OK;
}

static void on_placed(pp_port *lane, const pp_parcel *parcel, void *user)
{
    on_plain(lane, parcel, user);
    program.placed -= parcel->context != NULL;
    free(parcel->context);
}

static void on_done(pp_port *lane, pp_status status, void *borrowed)
{
    (void)lane;
    require(program.pending-- > 0 && status != PP_AGAIN && status <= PP_ERR_PEER_LOST);
    program.successes += status == PP_OK;
    free(borrowed);
}

static void on_reply(pp_port *lane, const pp_parcel *reply, void *borrowed)
{
    look_at_parcel(reply);
    on_done(lane, reply->status, borrowed);
}

static void on_signal(pp_port *lane, int source, uint64_t value, void *user)
{
    (void)lane, (void)value, (void)user;
    require(source == 1 && program.open_region);
    program.successes++;
}

static void on_revoked(pp_port *lane, pp_status status, void *borrowed)
{
    free(program.open_region);
    program.open_region = NULL;
    on_done(lane, status, borrowed);
}

/* ---- Operations ---- */

static pp_status begin(pp_port *lane, enum operation operation, void *data, size_t size)
{
    const pp_done done = {on_done, data};
    switch (operation) {
    case CALL:
        return pp_post_call(lane, 1, program.plain, data, size, NULL, 0, (pp_done){0},
                            CALL_TIMEOUT_MS, on_reply, data, NULL);
    case POST_LARGE:
        return pp_post(lane, 1, program.plain, NULL, 0, &(pp_chunk){data, size}, 1, done);
    case PUT_SMALL:
    case PUT_LARGE:
        return pp_put(lane, &program.theirs, 0, data, size, done);
    case GET_SMALL:
    case GET_LARGE:
        return pp_get(lane, &program.theirs, 0, data, size, done);
    case SIGNAL:
        return pp_put_signal(lane, &program.theirs, 0, data, size, 1, done);
    case FETCH_AND_ADD:
        return pp_atomic(lane, &program.theirs, 8, PP_ATOMIC_ADD, 1, 0, data, done);
    case REVOKE:
        return pp_revoke(lane, &program.ours, (pp_done){on_revoked, data});
    case BARRIER:
        return pp_barrier(lane);
    case CLOSE:
        return ppi_job_close(lane->job);
    default:
        return pp_allreduce(lane, data, size / sizeof(uint64_t), PP_UINT64, PP_SUM);
    }
}

void program_do(pp_port *lane, enum operation operation)
{
    const bool is_large = operation == POST_LARGE || operation == PUT_LARGE ||
                          operation == GET_LARGE || operation == REDUCE_LARGE;
    const size_t size = is_large ? LARGE : SMALL;
    void *data = allocate_exactly(size);
    program.pending++;
    const pp_status status = begin(lane, operation, data, size);
    if (status != PP_OK || operation >= BARRIER)
        on_done(lane, status == PP_AGAIN ? PP_ERR_LIMIT : status, data);
}

/* ---- Its life ---- */

void program_register(pp_port *lane)
{
    memset(&program, 0, sizeof program);
    pp_action kept, placed, unordered;
    require(pp_register(lane, "kept", on_kept, NULL, &kept) == PP_OK &&
            pp_register(lane, "placed", on_placed, NULL, &placed) == PP_OK &&
            pp_register(lane, "plain", on_plain, NULL, &program.plain) == PP_OK &&
            pp_register(lane, "unordered", on_plain, NULL, &unordered) == PP_OK &&
            pp_set_placer(lane, placed, place) == PP_OK &&
            pp_set_unordered(lane, unordered) == PP_OK);
}

void program_begin(pp_port *lane)
{
    program.open_region = allocate_exactly(REGION_SIZE);
    program.read_only_region = allocate_exactly(SMALL);
    pp_remote read_only;
    require(pp_expose(lane, program.open_region, REGION_SIZE, PP_READ | PP_WRITE, on_signal, NULL,
                      &program.ours) == PP_OK &&
            pp_expose(lane, program.read_only_region, SMALL, PP_READ, NULL, NULL, &read_only) ==
                PP_OK);
    const struct ppi_remote theirs = {
        .region = THEIR_REGION,
        .size = REGION_SIZE,
        .rank = 1,
        .traits = PP_READ | PP_WRITE | PPI_TAKES_SIGNALS | PPI_IS_SHARED,
    };
    ppi_remote_write(&program.theirs, &theirs);
}

int program_end(void)
{
    require(program.pending == 0 && program.placed == 0);
    require(memcmp(program.read_only_region, (uint8_t[SMALL]){0}, SMALL) == 0);
    free(program.open_region);
    free(program.read_only_region);
    return program.successes;
}
