/* The one-sided tests in which rank 0 puts, gets or does atomics, and rank 1 makes progress. */
#include "buffers.h"

static bool is_get(const struct test *test)
{
    return test == &get || test == &get_bw;
}

static bool fetches(const struct test *test)
{
    return test == &fadd || test == &swap || test == &cswap;
}

/* Bytes always go from an `outgoing` buffer to an `incoming` buffer. An atomic's word is in
 * `incoming`. */
static void expose(struct run *run)
{
    if (is_get(run->options->test))
        run_expose(run, run->outgoing, outgoing_size(run), NULL);
    else
        run_expose(run, run->incoming, slot_count(run) * run->size, NULL);
}

/* Whatever its kind, atomic number N changes the word from N to N + 1. */
static inline pp_status try_access(struct run *run, uint64_t number, size_t from, size_t to,
                                   pp_done done)
{
    const struct test *test = run->options->test;
    if (test == &put_bw)
        return pp_put(run->port, &run->remote, to, run->outgoing + from, run->size, done);
    if (is_get(test))
        return pp_get(run->port, &run->remote, from, run->incoming + to, run->size, done);
    if (test == &add_mr || test == &fadd)
        return pp_atomic(run->port, &run->remote, 0, PP_ATOMIC_ADD, 1, 0,
                         test == &fadd ? &run->previous : NULL, done);
    return pp_atomic(run->port, &run->remote, 0,
                     test == &swap ? PP_ATOMIC_SWAP : PP_ATOMIC_COMPARE_SWAP, number + 1, number,
                     &run->previous, done);
}

static void read_what_was_got(pp_port *port, pp_status status, void *user)
{
    (void)port;
    struct run *run = user;
    if (run_check(run, status))
        read_lines(run->incoming, run->size);
    counter_add(&run->completions);
}

static void access_timed(struct run *run, uint64_t iterations)
{
    const bool reads = run->options->reads && is_get(run->options->test);
    for (uint64_t started = 0; started < iterations && run_goes_on(run);) {
        const uint64_t end = started + run_next_window(run, iterations - started);
        for (; started < end && run_goes_on(run); started++) {
            pp_done done = run_next_done(run);
            if (reads)
                done.call = read_what_was_got;
            meter_mark(run->meter, started);
            while (run_retries(run, try_access(run, run->sent + started, 0, 0, done)))
                continue;
        }
        run_await_completions(run);
    }
    run->sent += iterations;
    if (!run->is_alone)
        run_notify(run);
}

/* ---- --verify works in rounds. After each round, both ranks check their buffers. ---- */

static uint64_t next_round(const struct run *run, uint64_t left)
{
    /* Accesses are unordered, so their results are predictable only if they go one at a time. */
    return fetches(run->options->test) ? 1 : least_of(left, VERIFY_SLOTS);
}

static void verify_slots(struct run *run, uint64_t first, uint64_t count)
{
    for (uint64_t slot = 0; slot < count; slot++)
        verify_bytes(run, first + slot, 0, run->incoming + slot * run->size, run->size);
}

static void verify_target(struct run *run, uint64_t count)
{
    if (run->options->test == &put_bw)
        verify_slots(run, run->received, count);
    else if (!is_get(run->options->test))
        verify_word(run, "the target's word",
                    atomic_load((_Atomic uint64_t *)(void *)run->incoming), run->received + count);
    run->received += count;
}

static void access_verified(struct run *run, uint64_t iterations)
{
    for (uint64_t done = 0, count; done < iterations && run_goes_on(run); done += count) {
        const uint64_t first = run->sent;
        count = next_round(run, iterations - done);
        meter_mark(run->meter, done);
        for (uint64_t slot = 0; slot < count; slot++) {
            const uint64_t number = run->sent++;
            const pp_done on_done = run_next_done(run);
            while (run_retries(run, try_access(run, number, source_offset(run, number),
                                               slot * run->size, on_done)))
                continue;
        }
        if (!run_await_completions(run))
            return;
        if (is_get(run->options->test))
            verify_slots(run, first, count);
        else if (fetches(run->options->test))
            verify_word(run, "the word that was fetched", run->previous, first);

        if (run->is_alone) {
            verify_target(run, count);
        } else {
            run_notify(run);
            run_await_arrivals(run, 1);
        }
    }
}

static void serve_verified(struct run *run, uint64_t iterations)
{
    for (uint64_t left = iterations, count; left > 0 && run_await_arrivals(run, 1); left -= count) {
        count = next_round(run, left);
        verify_target(run, count);
        run_notify(run);
    }
}

/* ---- The tests ---- */

static void lead(struct run *run, uint64_t iterations)
{
    (run->options->verifies ? access_verified : access_timed)(run, iterations);
}

static void follow(struct run *run, uint64_t iterations)
{
    if (run->options->verifies)
        serve_verified(run, iterations);
    else
        run_await_arrivals(run, 1);
}

#define ACCESSES(also_uses)                                                                \
    .uses = USES_WAITING | USES_OUTSTANDING | USES_VERIFY | (also_uses), .set_up = expose, \
    .lead = lead, .follow = follow
#define ATOMICS ACCESSES(0), .check_size = other_than_a_word

const struct test put_bw = {"put_bw", "Bandwidth and rate of pp_put", STREAM, ACCESSES(0)};
const struct test get_bw = {"get_bw", "Bandwidth and rate of pp_get", STREAM, ACCESSES(USES_READ)};
const struct test get = {"get", "Latency of pp_get, until it is done", ONE_AT_A_TIME,
                         ACCESSES(USES_READ)};
const struct test add_mr = {"add_mr", "Rate of atomic adds that fetch nothing", STREAM, ATOMICS};
const struct test fadd = {"fadd", "Latency of an atomic fetch and add, until it is done",
                          ONE_AT_A_TIME, ATOMICS};
const struct test swap = {"swap", "Latency of an atomic swap, until it is done", ONE_AT_A_TIME,
                          ATOMICS};
const struct test cswap = {"cswap", "Latency of an atomic compare and swap, until it is done",
                           ONE_AT_A_TIME, ATOMICS};
