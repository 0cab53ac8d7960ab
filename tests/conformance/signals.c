/* Puts with a signal. */
#include "harness/region.h"

static struct region region;

static struct {
    size_t size;
    uint64_t value;
    int count;
} expected;

SIGNAL(check_signal)
{
    assert_ptr_equal(lane, port);
    assert_ptr_equal(user, &expected);
    assert_int_equal(source, (rank + ranks - 1) % ranks);
    assert_int_equal(value, expected.value);
    check_pattern(region.data + region.size - expected.size, expected.size, value + expected.size);
    expected.count++;
}

/* To the very end of the next rank's region. */
static void pass_signal(size_t size, uint64_t value, uint8_t *local)
{
    expected.size = size;
    expected.value = value;
    expected.count = 0;
    fill_pattern(local, size, value + size);
    meet();
    ok(signal_now(&region.of[(rank + 1) % ranks], region.size - size, local, size, value));
    meet_making_progress();
    assert_int_equal(expected.count, 1);
}

static uint64_t widest_that_fits(void)
{
    int bits = pp_signal_bits(port, (rank + 1) % ranks);
    assert_in_range(bits, strcmp(provider, "tcp") == 0 ? 40 : 16, 64);
    return UINT64_MAX >> (64 - bits);
}

static void signal_every_size(enum memory memory)
{
    const size_t sizes[] = {0, 3, 8, 9, 200, FRAME_ACCESS, FRAME_ACCESS + 1, 3 * MIB + 1};
    const uint64_t values[] = {0, widest_that_fits(), widest_that_fits() + 1, UINT64_MAX - 1};
    open_region(&region, memory, sizes[COUNT_OF(sizes) - 1], PP_WRITE, check_signal, &expected);
    uint8_t *local = allocate(region.size);
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        for (size_t k = 0; k < COUNT_OF(values); k++)
            pass_signal(sizes[i], values[k], local);
    free(local);
    close_region(&region);
}

TEST(signal_comes_once_with_all_its_bits_after_the_bytes_and_before_done, .ranks = UP_TO(3))
{
    start();
    signal_every_size(FROM_MALLOC);
    signal_every_size(FROM_PP_ALLOC);
}

TEST(counters_show_how_a_signal_went, .ranks = UP_TO(2))
{
    start();
    open_region(&region, FROM_MALLOC, 64 * KIB, PP_WRITE, check_signal, &expected);
    uint8_t *local = allocate(region.size);
    const bool has_cq_data = strcmp(provider, "tcp") == 0 || strcmp(provider, "verbs") == 0;
    assert_int_equal(widest_that_fits() < UINT64_MAX, has_cq_data);

    pass_signal(8, 1, local);
    const uint64_t frames = counter("frames_sent");
    pass_signal(8, widest_that_fits(), local);
    pass_signal(region.size, widest_that_fits(), local);
    assert_int_equal(counter("frames_sent") == frames, has_cq_data);
    assert_int_equal(counter("signals_in_cq_data"), has_cq_data ? 3 : 0);

    pass_signal(8, UINT64_MAX, local);
    pass_signal(region.size, UINT64_MAX, local);
    assert_int_equal(counter("signals_in_cq_data"), has_cq_data ? 3 : 0);
    /* Within a rank even 8 bytes are copied first. */
    assert_int_equal(counter("signals_in_frames"), has_cq_data ? 1 : ranks == 1 ? 0 : 3);
    assert_int_equal(counter("signals_following"), has_cq_data ? 1 : ranks == 1 ? 5 : 2);
    free(local);
    close_region(&region);
}

enum { FULL_FLOOD = 20000 };
#define FLOOD SCALED(FULL_FLOOD)
static uint8_t times_signalled[MAX_RANKS][FULL_FLOOD];

SIGNAL(enter_in_ledger)
{
    const uint64_t *words = (void *)region.data;
    value &= UINT32_MAX;
    assert_int_equal(words[(size_t)source * FLOOD + value], value + 1);
    times_signalled[source][value]++;
}

TEST(flood_of_signals_with_no_done_comes_once_each, .ranks = UP_TO(3))
{
    start();
    open_region(&region, FROM_MALLOC, (size_t)ranks * FLOOD * 8, PP_WRITE, enter_in_ledger, NULL);
    ok(pp_barrier(port));
    for (uint64_t i = 0; i < FLOOD; i++)
        insist(port,
               pp_put_signal(port, &region.of[0], ((uint64_t)rank * FLOOD + i) * 8,
                             &(uint64_t){i + 1}, 8, i % 7 ? i : i | UINT64_C(1) << 63, NO_DONE));
    close_region(&region);
    for (int i = 0; i < ranks * FLOOD; i++)
        assert_int_equal(times_signalled[i / FLOOD][i % FLOOD], rank == 0);
}

SIGNAL(count_signal)
{
    ++*(int *)user;
}

TEST(signal_does_not_wait_in_a_burst, .ranks = 2)
{
    static int signals;
    start_linked();
    open_region(&region, FROM_PP_ALLOC, 100, PP_WRITE, count_signal, &signals);
    static const uint8_t bytes[100];
    if (rank == 0)
        ok(signal_now(&region.of[1], 0, bytes, sizeof bytes, 0));
    meet_making_progress();
    for (int i = 0; rank == 0 && i < 10; i++)
        ok(pp_put_signal(port, &region.of[1], 0, bytes, i % 2 ? 8 : 64, i % 3 ? 0 : UINT64_MAX,
                         NO_DONE));
    if (rank == 1)
        await(signals == 11);
    meet();
    close_region(&region);
}

static int bounces;

SIGNAL(bounce)
{
    bounces++;
    if (value > 0)
        ok(pp_put_signal(lane, &region.of[source], 0, &value, 8, value - 1, NO_DONE));
}

TEST(quiesce_follows_signals_that_cause_signals, .ranks = UP_TO(2))
{
    start();
    open_region(&region, FROM_MALLOC, 8, PP_WRITE, bounce, NULL);
    ok(pp_barrier(port));
    if (rank == 0)
        ok(pp_put_signal(port, &region.of[last], 0, NULL, 0, 999, NO_DONE));
    ok(pp_quiesce(port));
    assert_int_equal(bounces, 1000 / ranks);
    close_region(&region);
}

static int by_lane[MAX_LANES];

SIGNAL(check_lane)
{
    assert_ptr_equal(lane, pp_lane(port, (int)value));
    by_lane[value]++;
}

TEST(signal_runs_on_the_senders_lane, .ranks = UP_TO(2), .settings = "lanes=4")
{
    static const uint8_t bytes[10000];
    start();
    /* Lanes are in no order with each other, so each writes to bytes of its own. */
    open_region(&region, FROM_MALLOC, MAX_LANES * sizeof bytes, PP_WRITE, check_lane, NULL);
    for (int i = 0; i < MAX_LANES; i++)
        for (size_t size = 1; size <= sizeof bytes; size *= 100)
            ok(pp_put_signal(pp_lane(port, i), &region.of[last - rank], (size_t)i * sizeof bytes,
                             bytes, size, (uint64_t)i, NO_DONE));
    close_region(&region);
    for (int i = 0; i < MAX_LANES; i++)
        assert_int_equal(by_lane[i], 3);
}

enum { PING_PONGS = 200 };
static struct region ping_pong_region;
static uint64_t last_signal;

SIGNAL(signal_back)
{
    last_signal = value;
    if (value < PING_PONGS)
        ok(pp_put_signal(lane, &ping_pong_region.of[source], 0, "", 1, value + 1, NO_DONE));
}

TEST(signals_that_have_left_take_nothing_of_the_backlog, .ranks = 2, .settings = "max_backlog=4K")
{
    start_linked();
    open_region(&ping_pong_region, FROM_MALLOC, KIB, PP_WRITE, signal_back, NULL);
    ok(signal_now(&ping_pong_region.of[1 - rank], 0, "", 1, PING_PONGS));
    ok(pp_quiesce(port));
    last_signal = 0;
    meet();
    if (rank == 0)
        ok(pp_put_signal(port, &ping_pong_region.of[1], 0, "", 1, 1, NO_DONE));
    close_region(&ping_pong_region);
    assert_in_range(last_signal, PING_PONGS - 1, PING_PONGS);
}
