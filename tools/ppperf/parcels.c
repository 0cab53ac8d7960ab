/* The parcel tests: am_lat, am_bw and alltoall.
 *
 * Unless -r says otherwise, every payload ends in the receiver's own buffer, as it would with MPI:
 * the handler copies a body there, and a placer directs chunks there. */
#include <string.h>

#include "buffers.h"

/* ---- Receiving ---- */

/* A fast path for the default options, with which a parcel takes a few nanoseconds. */
static void on_plain_payload(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    struct run *run = user;
    if (parcel->status != PP_OK)
        run_fail(run, "%s", pp_last_error());
    else if (parcel->size != run->size)
        run_fail_for_size(run, parcel);
    else if (parcel->size > 0)
        memcpy(run->incoming, parcel->data, parcel->size);
    counter_add(&run->arrivals);
}

static char *slot_for(const struct run *run, int source, uint64_t number)
{
    const size_t first = run->options->test->gathers ? (size_t)source * slot_count(run) : 0;
    return run->incoming + (first + number % slot_count(run)) * run->layouts[RECEIVE].extent;
}

static bool has_layout(const pp_parcel *parcel, const pp_chunk *chunks, struct run *run)
{
    const struct layout *layout = &run->layouts[RECEIVE];
    bool matches = parcel->size == layout->body_size && parcel->chunk_count == layout->chunk_count;
    for (size_t i = 0; matches && i < layout->chunk_count; i++)
        matches = chunks[i].size == layout->chunks[i].size;
    if (!matches)
        run_fail_for_size(run, parcel);
    return matches;
}

static pp_status place(pp_port *port, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)port, (void)context;
    struct run *run = user;
    struct source *source = &run->sources[parcel->source];
    if (!has_layout(parcel, chunks, run))
        return PP_ERR_REFUSED;
    if (run->options->verifies && source->placed - source->handled == VERIFY_SLOTS)
        return PP_AGAIN;
    char *slot = slot_for(run, parcel->source, source->placed++);
    for (size_t i = 0; i < parcel->chunk_count; i++)
        chunks[i].data = slot + run->layouts[RECEIVE].chunks[i].offset;
    return PP_OK;
}

static void take_payload(struct run *run, const pp_parcel *parcel, uint64_t number)
{
    const struct options *options = run->options;
    char *slot = slot_for(run, parcel->source, number);
    if (parcel->size > 0 && options->receiving != RECEIVE_IN_PLACE)
        memcpy(slot, parcel->data, parcel->size);
    else if (options->reads)
        read_lines(parcel->data, parcel->size);
    if (options->verifies)
        verify_bytes(run, number, 0, parcel->data, parcel->size);

    for (size_t i = 0; i < parcel->chunk_count; i++) {
        const pp_chunk chunk = parcel->chunks[i];
        if (chunk.size > 0 && options->receiving == RECEIVE_COPIED)
            memcpy(slot + run->layouts[RECEIVE].chunks[i].offset, chunk.data, chunk.size);
        else if (options->reads)
            read_lines(chunk.data, chunk.size);
        if (options->verifies)
            verify_bytes(run, number, run->layouts[SEND].chunks[i].offset, chunk.data, chunk.size);
    }
}

static void on_payload(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    struct run *run = user;
    const uint64_t number = run->sources[parcel->source].handled++;
    if (run_check(run, parcel->status) && has_layout(parcel, parcel->chunks, run))
        take_payload(run, parcel, number);
    /* A rank may be one round ahead, and its parcel must not count for the current round. */
    counter_add(run->options->test->gathers ? &run->rounds[number % 2] : &run->arrivals);
}

static void prepare(struct run *run)
{
    const struct options *options = run->options;
    const bool has_chunks = run->layouts[SEND].chunk_count > 0;
    run->is_plain = !has_chunks && !options->verifies;
    const bool only_copies =
        run->is_plain && !options->test->gathers && options->receiving != RECEIVE_IN_PLACE;
    run_register(run, "payload", only_copies ? on_plain_payload : on_payload, &run->action);
    if (has_chunks && options->receiving == RECEIVE_PLACED)
        run_check(run, pp_set_placer(run->port, run->action, place));
}

/* ---- Sending ---- */

static void send_payload(struct run *run, int rank, uint64_t number)
{
    const struct layout *layout = &run->layouts[SEND];
    const char *message = run->outgoing + source_offset(run, number);
    if (layout->chunk_count == 0) {
        run_check(run, pp_send(run->port, rank, run->action, message, run->size));
        return;
    }
    for (size_t i = 0; i < layout->chunk_count; i++)
        run->chunks[i] = (pp_chunk){message + layout->chunks[i].offset, layout->chunks[i].size};
    const pp_done done = run_next_done(run);
    while (run_retries(run, pp_post(run->port, rank, run->action, message, run->size, run->chunks,
                                    layout->chunk_count, done)))
        continue;
}

static inline void send_payloads(struct run *run, uint64_t count)
{
    if (run->is_plain)
        while (count-- > 0)
            run_check(run, pp_send(run->port, run->peer, run->action, run->outgoing, run->size));
    else
        while (count-- > 0 && run_goes_on(run))
            send_payload(run, run->peer, run->sent++);
}

/* ---- am_lat ---- */

static void ping(struct run *run, uint64_t iterations)
{
    for (uint64_t done = 0; done < iterations && run_goes_on(run); done++) {
        send_payloads(run, 1);
        /* Here the clock is read while the parcel travels, and adds nothing to the trip. */
        meter_mark(run->meter, done);
        run_await_arrivals(run, 1);
    }
}

static void pong(struct run *run, uint64_t iterations)
{
    for (uint64_t done = 0; done < iterations && run_await_arrivals(run, 1); done++)
        send_payloads(run, 1);
}

#define PARCELS (USES_LAYOUT | USES_WAITING | USES_PAYLOAD)

const struct test am_lat = {
    .name = "am_lat",
    .summary = "Parcel latency: half of a round trip",
    .pace = PING_PONG,
    .uses = PARCELS,
    .prepare = prepare,
    .lead = ping,
    .follow = pong,
};

/* ---- am_bw ---- */

static void stream(struct run *run, uint64_t iterations)
{
    for (uint64_t sent = 0; sent < iterations && run_goes_on(run);) {
        const uint64_t window = run_next_window(run, iterations - sent), end = sent + window;
        while (sent < end && run_goes_on(run)) {
            meter_mark(run->meter, sent);
            const uint64_t burst = least_of(run->meter->stride, end - sent);
            send_payloads(run, burst);
            sent += burst;
        }
        /* The answer makes the clock stop only when the receiver has handled the last parcel. */
        run_await_arrivals(run, run->is_alone ? window : 1);
    }
}

static void drain(struct run *run, uint64_t iterations)
{
    for (uint64_t left = iterations, window; left > 0; left -= window) {
        window = run_next_window(run, left);
        if (!run_await_arrivals(run, window))
            return;
        run_notify(run);
    }
}

const struct test am_bw = {
    .name = "am_bw",
    .summary = "Parcel bandwidth and rate: a stream in one direction",
    .pace = STREAM,
    .uses = PARCELS | USES_OUTSTANDING,
    .prepare = prepare,
    .lead = stream,
    .follow = drain,
};

/* ---- alltoall ---- */

static void exchange(struct run *run, uint64_t iterations)
{
    const int rank = pp_rank(run->port), ranks = pp_size(run->port);
    for (uint64_t done = 0; done < iterations && run_goes_on(run); done++) {
        const uint64_t round = run->sent++;
        if (run->meter)
            meter_mark(run->meter, done);
        /* Each rank starts with a different destination, so that they do not all queue for one
         * rank. */
        for (int step = 1; step <= ranks; step++)
            send_payload(run, (rank + step) % ranks, round);
        run_await(run, &run->rounds[round % 2], (uint64_t)ranks, 0);
    }
}

const struct test alltoall = {
    .name = "alltoall",
    .summary = "A parcel of -s bytes from every rank to every rank",
    .pace = ONE_AT_A_TIME,
    .uses = PARCELS | USES_OUTSTANDING,
    .takes_any_ranks = true,
    .gathers = true,
    .prepare = prepare,
    .lead = exchange,
    .follow = exchange,
};
