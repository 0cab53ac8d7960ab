/* The one-sided ping-pongs: put_lat, signal_lat and add_lat. Each rank writes to the other rank's
 * `incoming`. The answer to a put shows that the put's source is free again, so the put needs no
 * `done`. */
#include "buffers.h"

/* These functions are inlined, so that each test's loop calls its send and its wait directly. */
#define ALWAYS_INLINE static inline __attribute__((always_inline)) void

typedef void send_function(struct run *run);
typedef bool await_function(struct run *run);

ALWAYS_INLINE ping(struct run *run, uint64_t iterations, send_function *send_one,
                   await_function *await)
{
    for (uint64_t done = 0; done < iterations && run_goes_on(run); done++) {
        send_one(run);
        meter_mark(run->meter, done);
        await(run);
    }
}

ALWAYS_INLINE pong(struct run *run, uint64_t iterations, send_function *send_one,
                   await_function *await)
{
    for (uint64_t done = 0; done < iterations && await(run); done++)
        send_one(run);
}

ALWAYS_INLINE ping_pong(struct run *run, uint64_t iterations, send_function *send_one,
                        await_function *await)
{
    if (run->meter)
        ping(run, iterations, send_one, await);
    else
        pong(run, iterations, send_one, await);
}

/* A change in memory wakes no sleeping thread, so this polls whatever -E says. */
static inline bool poll_once(struct run *run)
{
    pp_progress(run->port);
    return run_goes_on(run);
}

static void expose(struct run *run)
{
    run_expose(run, run->incoming, run->size, NULL);
}

#define PING_PONG_TEST(function) .pace = PING_PONG, .lead = (function), .follow = (function)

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

/* The last byte may not be the last to land. So with --verify, the peer waits for a notification
 * that `done` has run. */
static void put_and_tell(struct run *run)
{
    const char *message = run->outgoing + source_offset(run, run->sent++);
    const pp_done done = run_next_done(run);
    while (run_retries(run, pp_put(run->port, &run->remote, 0, message, run->size, done)))
        continue;
    if (run_await_completions(run))
        run_notify(run);
}

static bool await_and_verify(struct run *run)
{
    if (run_await_arrivals(run, 1))
        verify_bytes(run, run->received++, 0, run->incoming, run->size);
    return run_goes_on(run);
}

static void ping_pong_puts(struct run *run, uint64_t iterations)
{
    if (run->options->verifies)
        ping_pong(run, iterations, put_and_tell, await_and_verify);
    else
        ping_pong(run, iterations, put_stamped, await_stamp);
}

static const char *no_byte_to_watch(uint64_t size)
{
    return size > 0 ? NULL : "at least 1";
}

const struct test put_lat = {"put_lat",
                             "Latency of pp_put to watched memory: half of a round trip",
                             PING_PONG_TEST(ping_pong_puts),
                             .uses = USES_POLL | USES_PAYLOAD,
                             .check_size = no_byte_to_watch,
                             .set_up = expose};

/* ---- signal_lat ---- */

/* A signal is useful only to a rank that then reads the bytes, so this handler reads them. */
static void on_signal(pp_port *port, int source, uint64_t stamp, void *user)
{
    (void)port, (void)source;
    struct run *run = user;
    read_lines(run->incoming, run->size);
    if (run->size > 0 && (uint8_t)run->incoming[run->size - 1] != stamp)
        run_fail(run, "a signal came before its bytes");
    counter_add(&run->arrivals);
}

static void verify_signal(pp_port *port, int source, uint64_t stamp, void *user)
{
    (void)port, (void)source;
    struct run *run = user;
    verify_bytes(run, run->received, 0, run->incoming, run->size);
    verify_word(run, "a signal's value", stamp, (uint8_t)++run->received);
    counter_add(&run->arrivals);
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

static void ping_pong_signals(struct run *run, uint64_t iterations)
{
    if (run->options->verifies)
        ping_pong(run, iterations, signal_numbered, await_signal);
    else
        ping_pong(run, iterations, signal_stamped, await_signal);
}

const struct test signal_lat = {"signal_lat", "Latency of pp_put_signal: half of a round trip",
                                PING_PONG_TEST(ping_pong_signals),
                                .uses = USES_WAITING | USES_VERIFY, .set_up = expose_for_signals};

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

static void ping_pong_adds(struct run *run, uint64_t iterations)
{
    ping_pong(run, iterations, add_one, await_sum);
}

const struct test add_lat = {"add_lat",
                             "Latency of an atomic add to a watched word: half of a round trip",
                             PING_PONG_TEST(ping_pong_adds),
                             .uses = USES_POLL | USES_VERIFY,
                             .check_size = other_than_a_word,
                             .set_up = expose};
