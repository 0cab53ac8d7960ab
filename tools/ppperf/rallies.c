/* The one-sided ping-pongs: put_lat, signal_lat and add_lat. Each rank writes to the other's
 * `incoming`. The answer to a put shows that its source is free again, so it needs no `done`. */
#include "buffers.h"

/* Inlined, so that each test's loop has its own two halves in it. */
#define RALLY static inline __attribute__((always_inline)) void

typedef void hitter(struct run *run);
typedef bool catcher(struct run *run);

RALLY ping(struct run *run, uint64_t iterations, hitter *hit, catcher *await)
{
    for (uint64_t done = 0; done < iterations && run_goes_on(run); done++) {
        hit(run);
        meter_mark(run->meter, done);
        await(run);
    }
}

RALLY pong(struct run *run, uint64_t iterations, hitter *hit, catcher *await)
{
    for (uint64_t done = 0; done < iterations && await(run); done++)
        hit(run);
}

RALLY rally(struct run *run, uint64_t iterations, hitter *hit, catcher *await)
{
    if (run->meter)
        ping(run, iterations, hit, await);
    else
        pong(run, iterations, hit, await);
}

/* Memory that changes wakes no sleeper, so this polls whatever -E says. */
static inline bool poll_once(struct run *run)
{
    pp_progress(run->port);
    return run_goes_on(run);
}

static void expose(struct run *run)
{
    run_expose(run, run->incoming, run->size, NULL);
}

#define RALLIES(function) .pace = PING_PONG, .lead = (function), .follow = (function)

/* ---- put_lat. It watches the last byte, as ucx_perftest does. ---- */

static inline void put_stamped(struct run *run)
{
    run->outgoing[run->size - 1] = (char)++run->sent;
    while (run_retries(run,
                       pp_put(run->port, &run->remote, 0, run->outgoing, run->size, (pp_done){0})))
        continue;
}

static inline bool await_stamp(struct run *run)
{
    const uint8_t stamp = (uint8_t)++run->received;
    while (*(volatile uint8_t *)&run->incoming[run->size - 1] != stamp)
        if (!poll_once(run))
            return false;
    if (run->options->reads)
        read_lines(run->incoming, run->size);
    return true;
}

/* The last byte need not be the last to land, so --verify has the peer wait for word of `done`. */
static void put_and_tell(struct run *run)
{
    const char *message = run->outgoing + source_offset(run, run->sent++);
    const pp_done done = run_next_done(run);
    while (run_retries(run, pp_put(run->port, &run->remote, 0, message, run->size, done)))
        continue;
    if (run_await_completions(run))
        run_nudge(run);
}

static bool await_and_verify(struct run *run)
{
    if (run_await_arrivals(run, 1))
        verify_bytes(run, run->received++, 0, run->incoming, run->size);
    return run_goes_on(run);
}

static void rally_puts(struct run *run, uint64_t iterations)
{
    if (run->options->verifies)
        rally(run, iterations, put_and_tell, await_and_verify);
    else
        rally(run, iterations, put_stamped, await_stamp);
}

static const char *no_byte_to_watch(uint64_t size)
{
    return size > 0 ? NULL : "at least 1";
}

const struct test put_lat = {"put_lat",
                             "Latency of pp_put to watched memory: half of a round trip",
                             RALLIES(rally_puts),
                             .heeds = HEEDS_POLL | HEEDS_PAYLOAD,
                             .objects_to = no_byte_to_watch,
                             .set_up = expose};

/* ---- signal_lat ---- */

/* A signal is of use only to a rank that then reads the bytes, so this one does. */
static void on_signal(pp_port *port, int source, uint64_t stamp, void *user)
{
    (void)port, (void)source;
    struct run *run = user;
    read_lines(run->incoming, run->size);
    if (run->size > 0 && (uint8_t)run->incoming[run->size - 1] != stamp)
        run_fail(run, "a signal came before its bytes");
    tally_add(&run->arrivals);
}

static void verify_signal(pp_port *port, int source, uint64_t stamp, void *user)
{
    (void)port, (void)source;
    struct run *run = user;
    verify_bytes(run, run->received, 0, run->incoming, run->size);
    verify_word(run, "a signal's value", stamp, (uint8_t)++run->received);
    tally_add(&run->arrivals);
}

static void expose_for_signals(struct run *run)
{
    run_expose(run, run->incoming, run->size, run->options->verifies ? verify_signal : on_signal);
}

static inline void put_with_signal(struct run *run, const char *message, uint8_t stamp)
{
    while (run_retries(
        run, pp_put_signal(run->port, &run->remote, 0, message, run->size, stamp, (pp_done){0})))
        continue;
}

static inline void signal_stamped(struct run *run)
{
    const uint8_t stamp = (uint8_t)++run->sent;
    if (run->size > 0)
        run->outgoing[run->size - 1] = (char)stamp;
    put_with_signal(run, run->outgoing, stamp);
}

static void signal_numbered(struct run *run)
{
    const char *message = run->outgoing + source_offset(run, run->sent);
    put_with_signal(run, message, (uint8_t)++run->sent);
}

static inline bool await_signal(struct run *run)
{
    return run_await_arrivals(run, 1);
}

static void rally_signals(struct run *run, uint64_t iterations)
{
    if (run->options->verifies)
        rally(run, iterations, signal_numbered, await_signal);
    else
        rally(run, iterations, signal_stamped, await_signal);
}

const struct test signal_lat = {"signal_lat", "Latency of pp_put_signal: half of a round trip",
                                RALLIES(rally_signals), .heeds = HEEDS_WAITING | HEEDS_VERIFY,
                                .set_up = expose_for_signals};

/* ---- add_lat ---- */

static inline void add_one(struct run *run)
{
    while (run_retries(
        run, pp_atomic(run->port, &run->remote, 0, PP_ATOMIC_ADD, 1, 0, NULL, (pp_done){0})))
        continue;
}

static inline bool await_sum(struct run *run)
{
    uint64_t sum;
    while ((sum = atomic_load((_Atomic uint64_t *)(void *)run->incoming)) == run->received)
        if (!poll_once(run))
            return false;
    if (run->options->verifies)
        verify_word(run, "the target's word", sum, run->received + 1);
    run->received = sum;
    return true;
}

static void rally_adds(struct run *run, uint64_t iterations)
{
    rally(run, iterations, add_one, await_sum);
}

const struct test add_lat = {"add_lat",
                             "Latency of an atomic add to a watched word: half of a round trip",
                             RALLIES(rally_adds),
                             .heeds = HEEDS_POLL | HEEDS_VERIFY,
                             .objects_to = other_than_a_word,
                             .set_up = expose};
