/* The one-sided tests. Each rank exposes its `incoming`, and the other writes or reads that. */
#include "run.h"

/* ---- What they share ---- */

static void on_finished(pp_port *port, const pp_parcel *parcel, void *user)
{
    (void)port, (void)parcel;
    tally_add(&((struct run *)user)->arrivals);
}

static void prepare(struct run *run)
{
    run_check(run, pp_register(run->port, "finished", on_finished, run, &run->action));
}

/* A signal is of use only to a rank that then reads the bytes, so this one does. */
static void on_signal(pp_port *port, int source, uint64_t stamp, void *user)
{
    (void)port, (void)source;
    struct run *run = user;
    const volatile uint8_t *bytes = (const uint8_t *)run->incoming;
    const size_t size = run->options->size;
    read_lines(run->incoming, size);
    if (size > 0 && bytes[size - 1] != stamp)
        run_fail(run, "a signal came without its bytes; give both ranks the same -s");
    tally_add(&run->arrivals);
}

static void expose(struct run *run)
{
    pp_remote mine, both[2];
    run_check(run, pp_expose(run->port, run->incoming, run->options->size, PP_READ | PP_WRITE,
                             on_signal, run, &mine));
    run_check(run, pp_allgather(run->port, &mine, both, sizeof mine));
    run->remote = both[run->peer];
}

/* ---- signal_lat and put_lat. The answer to a put shows that its source is free again. ---- */

static inline void put_stamped(struct run *run, bool with_signal)
{
    const size_t size = run->options->size;
    const uint8_t stamp = ++run->stamp;
    if (size > 0)
        run->outgoing[size - 1] = (char)stamp;
    while (run_retries(
        run, with_signal ? pp_put_signal(run->port, &run->remote, 0, run->outgoing, size, stamp,
                                         (pp_done){0})
                         : pp_put(run->port, &run->remote, 0, run->outgoing, size, (pp_done){0})))
        continue;
}

/* With no signal, it watches the last byte, as ucx_perftest does. */
static inline void await_stamped(struct run *run, bool with_signal)
{
    const uint8_t stamp = ++run->stamp;
    if (with_signal)
        run_await_arrivals(run, 1);
    else
        while (*(volatile uint8_t *)&run->incoming[run->options->size - 1] != stamp)
            pp_progress(run->port);
}

static void ping(struct run *run, uint64_t iterations, struct meter *meter)
{
    const bool with_signal = run->options->test == &signal_lat;
    for (uint64_t done = 0; done < iterations; done++) {
        put_stamped(run, with_signal);
        meter_mark(meter, done);
        await_stamped(run, with_signal);
    }
}

static void pong(struct run *run, uint64_t iterations)
{
    const bool with_signal = run->options->test == &signal_lat;
    for (uint64_t done = 0; done < iterations; done++) {
        await_stamped(run, with_signal);
        put_stamped(run, with_signal);
    }
}

static const char *no_byte_to_watch(uint64_t size)
{
    return size > 0 ? NULL : "at least 1";
}

#define BOTH_PUT \
    .pace = PING_PONG, .prepare = prepare, .set_up = expose, .lead = ping, .follow = pong

const struct test signal_lat = {"signal_lat", "Latency of pp_put_signal: half of a round trip",
                                BOTH_PUT};
const struct test put_lat = {"put_lat", "Latency of pp_put to watched memory: half of a round trip",
                             BOTH_PUT, .objects_to = no_byte_to_watch};

/* ---- The rest: rank 0 acts, and rank 1 only makes progress ---- */

static inline pp_status start_operation(struct run *run, pp_done done)
{
    const struct test *test = run->options->test;
    if (test == &put_bw)
        return pp_put(run->port, &run->remote, 0, run->outgoing, run->options->size, done);
    if (test == &fadd)
        return pp_atomic(run->port, &run->remote, 0, PP_ATOMIC_ADD, 1, 0,
                         (uint64_t *)(void *)run->incoming, done);
    return pp_get(run->port, &run->remote, 0, run->incoming, run->options->size, done);
}

static void operate(struct run *run, uint64_t iterations, struct meter *meter)
{
    for (uint64_t started = 0; started < iterations;) {
        for (uint64_t end = started + run_next_window(run, iterations - started); started < end;) {
            const pp_done done = run_next_done(run);
            meter_mark(meter, started++);
            while (run_retries(run, start_operation(run, done)))
                continue;
        }
        run_await(run, &run->completions, 0);
    }
    run_check(run, pp_send(run->port, run->peer, run->action, NULL, 0));
}

static void serve(struct run *run, uint64_t iterations)
{
    (void)iterations;
    run_await_arrivals(run, 1);
}

static const char *other_than_a_word(uint64_t size)
{
    return size == sizeof(uint64_t) ? NULL : "8";
}

#define ONE_ACTS .prepare = prepare, .set_up = expose, .lead = operate, .follow = serve

const struct test put_bw = {"put_bw", "Bandwidth and rate of pp_put", STREAM, ONE_ACTS};
const struct test get_bw = {"get_bw", "Bandwidth and rate of pp_get", STREAM, ONE_ACTS};
const struct test get = {"get", "Latency of pp_get, until it is done", ONE_AT_A_TIME, ONE_ACTS};
const struct test fadd = {"fadd", "Latency of an atomic fetch and add, until it is done",
                          ONE_AT_A_TIME, ONE_ACTS, .objects_to = other_than_a_word};
