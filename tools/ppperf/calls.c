/* call_lat: rank 0 calls, and the handler on rank 1 replies with the same number of bytes. */
#include <string.h>

#include "buffers.h"

/* As in am_lat, every payload ends in the receiver's own buffer. */
static inline void take_payload(struct run *run, const pp_parcel *parcel, uint64_t number)
{
    if (!run_check(run, parcel->status))
        return;
    if (parcel->size != run->size)
        run_fail_for_size(run, parcel);
    else if (run->options->verifies)
        verify_bytes(run, number, 0, parcel->data, parcel->size);
    else if (parcel->size > 0)
        memcpy(run->incoming, parcel->data, parcel->size);
}

/* Requests have the even numbers, and replies the odd. */
static void on_request(pp_port *port, const pp_parcel *parcel, void *user)
{
    struct run *run = user;
    const uint64_t number = 2 * run->received++;
    take_payload(run, parcel, number);
    counter_add(&run->arrivals);
    run_check(run,
              pp_reply(port, parcel, run->outgoing + source_offset(run, number + 1), run->size));
}

static void on_reply(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    struct run *run = user;
    take_payload(run, parcel, 2 * run->sent - 1);
    counter_add(&run->completions);
}

static void prepare(struct run *run)
{
    run_register(run, "request", on_request, &run->action);
}

static void call(struct run *run, uint64_t iterations)
{
    for (uint64_t done = 0; done < iterations && run_goes_on(run); done++) {
        const char *request = run->outgoing + source_offset(run, 2 * run->sent++);
        run_check(run, pp_call(run->port, run->peer, run->action, request, run->size, -1, on_reply,
                               run, NULL));
        meter_mark(run->meter, done);
        run_await(run, &run->completions, 1, 0);
    }
}

static void answer(struct run *run, uint64_t iterations)
{
    run_await_arrivals(run, iterations);
}

const struct test call_lat = {
    .name = "call_lat",
    .summary = "Call latency: half of the time from pp_call to the reply",
    .pace = PING_PONG,
    .uses = USES_WAITING | USES_VERIFY,
    .prepare = prepare,
    .lead = call,
    .follow = answer,
};
