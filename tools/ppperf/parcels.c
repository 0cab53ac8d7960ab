/* The parcel tests, am_lat and am_bw.
 *
 * Every payload ends in the receiver's own buffer, as it would with MPI: a handler copies a small
 * one there, and a placer directs a large one there. */
#include <string.h>

#include "run.h"

/* The largest body that a frame holds. Anything larger is posted as a chunk. */
enum { MOST_SENT = 4072 };

static void on_payload(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    struct run *run = user;
    run_check(run, parcel->status);
    if (parcel->size > run->options->size)
        run_fail(run, "a parcel is too large; give both ranks the same -s");
    if (parcel->size > 0)
        memcpy(run->incoming, parcel->data, parcel->size);
    tally_add(&run->arrivals);
}

/* A body was read by the copy. */
static void on_payload_to_read(pp_port *port, const pp_parcel *parcel, void *user)
{
    if (parcel->status == PP_OK && parcel->chunk_count > 0)
        read_lines(parcel->chunks[0].data, parcel->chunks[0].size);
    on_payload(port, parcel, user);
}

static pp_status place(pp_port *port, const pp_parcel *parcel, pp_chunk *chunks, void **context,
                       void *user)
{
    (void)port, (void)parcel, (void)context;
    struct run *run = user;
    if (chunks[0].size > run->options->size)
        run_fail(run, "a chunk is too large; give both ranks the same -s");
    chunks[0].data = run->incoming;
    return PP_OK;
}

static void prepare(struct run *run)
{
    run_check(run, pp_register(run->port, "payload",
                               run->options->reads ? on_payload_to_read : on_payload, run,
                               &run->action));
    run_check(run, pp_set_placer(run->port, run->action, place));
}

static void post_payload(struct run *run)
{
    const pp_chunk chunk = {run->outgoing, run->options->size};
    const pp_done done = run_next_done(run);
    while (run_retries(run, pp_post(run->port, run->peer, run->action, NULL, 0, &chunk, 1, done)))
        continue;
}

static inline void send_payloads(struct run *run, uint64_t count)
{
    const size_t size = run->options->size;
    if (size <= MOST_SENT)
        while (count-- > 0)
            run_check(run, pp_send(run->port, run->peer, run->action, run->outgoing, size));
    else
        while (count-- > 0)
            post_payload(run);
}

static void acknowledge(struct run *run)
{
    run_check(run, pp_send(run->port, run->peer, run->action, NULL, 0));
}

/* ---- am_lat ---- */

static void ping(struct run *run, uint64_t iterations, struct meter *meter)
{
    for (uint64_t done = 0; done < iterations; done++) {
        send_payloads(run, 1);
        /* Here the clock is read while the parcel travels, and adds nothing to the trip. */
        meter_mark(meter, done);
        run_await_arrivals(run, 1);
    }
}

static void pong(struct run *run, uint64_t iterations)
{
    for (uint64_t done = 0; done < iterations; done++) {
        run_await_arrivals(run, 1);
        send_payloads(run, 1);
    }
}

const struct test am_lat = {
    .name = "am_lat",
    .summary = "Parcel latency: half of a round trip",
    .pace = PING_PONG,
    .prepare = prepare,
    .lead = ping,
    .follow = pong,
};

/* ---- am_bw ---- */

static void stream(struct run *run, uint64_t iterations, struct meter *meter)
{
    for (uint64_t sent = 0; sent < iterations;) {
        const uint64_t window_end = sent + run_next_window(run, iterations - sent);
        while (sent < window_end) {
            uint64_t burst = least_of(meter->stride, window_end - sent);
            meter_mark(meter, sent);
            send_payloads(run, burst);
            sent += burst;
        }
        /* So the clock stops only when the receiver has handled the last parcel. */
        run_await_arrivals(run, 1);
    }
}

static void drain(struct run *run, uint64_t iterations)
{
    for (uint64_t left = iterations; left > 0;) {
        const uint64_t window = run_next_window(run, left);
        run_await_arrivals(run, window);
        acknowledge(run);
        left -= window;
    }
}

const struct test am_bw = {
    .name = "am_bw",
    .summary = "Parcel bandwidth and rate: a stream in one direction",
    .pace = STREAM,
    .prepare = prepare,
    .lead = stream,
    .follow = drain,
};
