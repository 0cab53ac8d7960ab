/* call_lat: rank 0 calls, and rank 1 replies from its handler with as many bytes. */
#include <string.h>

#include "run.h"

/* As in am_lat, every payload ends in the receiver's own buffer. */
static void on_reply(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port;
    struct run *run = user;
    run_check(run, parcel->status);
    if (parcel->size != run->options->size)
        run_fail(run, "a call has another size; give both ranks the same -s");
    if (parcel->size > 0)
        memcpy(run->incoming, parcel->data, parcel->size);
    tally_add(&run->arrivals);
}

static void on_request(pp_port *port, const pp_parcel *parcel, void *user)
{
    struct run *run = user;
    on_reply(port, parcel, run);
    run_check(run, pp_reply(port, parcel, run->outgoing, run->options->size));
}

static void prepare(struct run *run)
{
    run_check(run, pp_register(run->port, "request", on_request, run, &run->action));
}

static void call(struct run *run, uint64_t iterations, struct meter *meter)
{
    for (uint64_t done = 0; done < iterations; done++) {
        run_check(run, pp_call(run->port, run->peer, run->action, run->outgoing, run->options->size,
                               -1, on_reply, run, NULL));
        meter_mark(meter, done);
        run_await_arrivals(run, 1);
    }
}

const struct test call_lat = {
    .name = "call_lat",
    .summary = "Call latency: half of the time from pp_call to the reply",
    .pace = PING_PONG,
    .prepare = prepare,
    .lead = call,
    .follow = run_await_arrivals,
};
