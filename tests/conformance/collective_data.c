/* pp_broadcast, pp_allgather and pp_allreduce: their results, and what they cost. */
#include <math.h>
#include <sys/mman.h>

#include "harness/harness.h"

enum { GUARD = 16, UNTOUCHED = 0xEE };

/* Memory at an odd address, between bytes that must stay as they are. */
static uint8_t *guarded(size_t size)
{
    uint8_t *block = allocate(size + 2 * GUARD + 1);
    memset(block, UNTOUCHED, size + 2 * GUARD + 1);
    return block + GUARD + 1;
}

static void free_guarded(uint8_t *data, size_t size)
{
    for (size_t i = 0; i < GUARD; i++) {
        assert_int_equal((data - GUARD)[i], UNTOUCHED);
        assert_int_equal(data[size + i], UNTOUCHED);
    }
    free(data - GUARD - 1);
}

/* What a rank has at an index: any 64 bits. */
static uint64_t word_of(int owner, size_t index)
{
    uint64_t word = (index * MAX_RANKS + (size_t)owner + 1) * 0x9E3779B97F4A7C15U;
    return word ^ word >> 29;
}

static void fill(uint8_t *data, size_t size, int owner)
{
    for (size_t at = 0; at < size; at += 8)
        memcpy(data + at, &(uint64_t){word_of(owner, at / 8)}, size - at < 8 ? size - at : 8);
}

static void check_filled(const uint8_t *data, size_t size, int owner)
{
    uint8_t *expected = allocate(size);
    fill(expected, size, owner);
    assert_true(memcmp(data, expected, size) == 0);
    free(expected);
}

static void broadcast(int root, size_t size)
{
    uint8_t *data = guarded(size);
    if (rank == root)
        fill(data, size, root);
    ok(pp_broadcast(port, root, data, size));
    check_filled(data, size, root);
    free_guarded(data, size);
}

enum place_of_mine { APART, IN_ITS_PLACE, ASTRIDE, PLACES };

static void allgather(size_t size, enum place_of_mine place)
{
    const size_t total = size * (size_t)ranks;
    uint8_t *everyones = guarded(total), *apart = guarded(size);
    uint8_t *mine = place == APART          ? apart
                    : place == IN_ITS_PLACE ? everyones + (size_t)rank * size
                                            : everyones + (total - size) / 3;
    fill(mine, size, rank);
    ok(pp_allgather(port, mine, everyones, size));
    for (int owner = 0; owner < ranks; owner++)
        check_filled(everyones + (size_t)owner * size, size, owner);
    free_guarded(everyones, total);
    free_guarded(apart, size);
}

static uint64_t combined(uint64_t a, uint64_t b, pp_type type, pp_reduce_op op)
{
    bool is_less = type == PP_INT64 ? (int64_t)a < (int64_t)b : a < b;
    return op == PP_SUM ? a + b : is_less == (op == PP_MIN) ? a : b;
}

/* Most of the sums overflow. */
static void allreduce(size_t count, pp_type type, pp_reduce_op op)
{
    uint8_t *values = guarded(count * 8);
    fill(values, count * 8, rank);
    ok(pp_allreduce(port, values, count, type, op));
    for (size_t i = 0; i < count; i++) {
        uint64_t expected = word_of(0, i);
        for (int owner = 1; owner < ranks; owner++)
            expected = combined(expected, word_of(owner, i), type, op);
        if (memcmp(values + i * 8, &expected, 8) != 0)
            fail_msg("value %zu of %zu is wrong", i, count);
    }
    free_guarded(values, count * 8);
}

/* ---- Any number of ranks, and any size ---- */

/* A share is one rank's part. Over 8 KiB, a collective is pipelined. */
static void try_shares_up_to(size_t largest)
{
    static const size_t shares[] = {0,       1,           13,    FRAME_BODY - 24, FRAME_BODY,
                                    8 * KIB, 8 * KIB + 1, 70001, 400 * KIB + 3,   1700 * KIB + 1};
    if (is_scaled)
        largest = (is_small ? 256 * KIB : 4 * MIB) / (size_t)(ranks * ranks) + 9 * KIB;
    start();
    for (unsigned i = 0; i < COUNT_OF(shares) && shares[i] <= largest; i++) {
        if (random_below(8) == 0)
            pause_ms(2);
        const size_t total = shares[i] * (size_t)ranks;
        broadcast((int)i % ranks, total);
        allgather(shares[i], i % PLACES);
        allreduce((total + 7) / 8, i % 2 ? PP_INT64 : PP_UINT64, i % 3);
    }
    for (int root = 0; root < ranks; root++)
        broadcast(root, 5);
}

TEST(any_size_works_on_two_ranks, .ranks = UP_TO(2))
{
    try_shares_up_to(2 * MIB);
}

TEST(any_size_works_on_3_ranks, .ranks = 3)
{
    try_shares_up_to(2 * MIB);
}

TEST(any_size_works_on_8_ranks, .ranks = 8)
{
    try_shares_up_to(100 * KIB);
}

TEST(any_size_works_on_13_ranks, .ranks = 13)
{
    try_shares_up_to(16 * KIB);
}

TEST(any_size_works_in_the_smallest_queues_and_past_the_limits_on_parcels, .ranks = UP_TO(5),
     .settings = SMALLEST_QUEUES " max_parcel_size=1 max_backlog=0")
{
    try_shares_up_to(512 * KIB);
}

TEST(any_size_works_with_all_by_rendezvous, .ranks = 3,
     .settings = SMALLEST_QUEUES " rendezvous_threshold=1")
{
    try_shares_up_to(512 * KIB);
}

TEST(any_size_works_with_none_by_rendezvous, .ranks = 3, .settings = "rendezvous_threshold=1G")
{
    try_shares_up_to(512 * KIB);
}

TEST(nothing_needs_no_memory, .ranks = UP_TO(3))
{
    start();
    ok(pp_broadcast(port, last, NULL, 0));
    ok(pp_allgather(port, NULL, NULL, 0));
    ok(pp_allreduce(port, NULL, 0, PP_DOUBLE, PP_MAX));
}

TEST(roots_data_may_be_read_only, .ranks = UP_TO(3))
{
    start();
    for (int root = 0; root < ranks; root++)
        for (size_t size = 4 * KIB; size <= MIB; size *= 256) {
            uint8_t *data =
                mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            fill(data, size, rank);
            assert_int_equal(rank == root ? mprotect(data, size, PROT_READ) : 0, 0);
            ok(pp_broadcast(port, root, data, size));
            check_filled(data, size, root);
            munmap(data, size);
        }
}

TEST(collectives_mix_with_parcels_and_leave_nothing_behind, .ranks = 4)
{
    start();
    for (int round = 0; round < SCALED(3); round++) {
        for (int i = 0; i < 10; i++)
            send_random(port, (int)random_below((size_t)ranks));
        broadcast(round, 1200 * KIB);
        meet();
        allgather(300 * KIB, APART);
        meet();
        allreduce(150 * KIB, PP_INT64, PP_SUM);
        meet();
    }
}

/* ---- Arithmetic ---- */

TEST(integers_compare_by_their_type_and_wrap_around, .ranks = UP_TO(3))
{
    start();
    for (pp_type type = PP_INT64; type <= PP_UINT64; type++)
        for (pp_reduce_op op = PP_SUM; op <= PP_MAX; op++) {
            allreduce(33, type, op);
            allreduce(4099, type, op);
        }
}

static uint64_t bits_of(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Both through the butterfly and through the pipeline, on two ranks or more. */
static const size_t double_counts[] = {64, 8191};

/* One rank has `odd`, and the others `usual`. Each rank has its turn at each place. */
static void check_doubles(double odd, double usual, pp_reduce_op op, double expected)
{
    for (size_t c = 0; c < COUNT_OF(double_counts); c++) {
        const size_t count = double_counts[c];
        double *values = allocate(count * sizeof *values);
        for (size_t i = 0; i < count; i++)
            values[i] = (int)i % ranks == rank ? odd : usual;
        ok(pp_allreduce(port, values, count, PP_DOUBLE, op));
        for (size_t i = 0; i < count; i++)
            assert_int_equal(bits_of(values[i]), bits_of(expected));
        free(values);
    }
}

TEST(nan_wins_and_negative_zero_is_the_lesser, .ranks = 3)
{
    start();
    for (pp_reduce_op op = PP_SUM; op <= PP_MAX; op++) {
        check_doubles(-nan("7"), 1, op, NAN);
        check_doubles(nan("1"), -nan("2"), op, NAN);
    }
    check_doubles(INFINITY, -INFINITY, PP_SUM, NAN);
    check_doubles(-0.0, 0.0, PP_MIN, -0.0);
    check_doubles(0.0, -0.0, PP_MAX, 0.0);
    check_doubles(-0.0, -0.0, PP_SUM, -0.0);
    check_doubles(-3, -2, PP_MIN, -3);
    check_doubles(-2, -3, PP_MAX, -2);
    check_doubles(INFINITY, 1e308, PP_MAX, INFINITY);
}

/* Of all sizes and both signs, so that any other order of adding gives other bits. */
static double term_of(int owner, size_t index)
{
    const uint64_t word = word_of(owner, index);
    return (double)(int64_t)word / (double)(UINT64_C(1) << word % 16);
}

/* The order is part of what programs rely on, so it is spelled out here for six ranks. */
static double sum_in_order(size_t index, size_t count)
{
    double t[6];
    for (int owner = 0; owner < 6; owner++)
        t[owner] = term_of(owner, index);
    if (count * sizeof(double) <= 6 * 8 * KIB)
        return ((t[0] + t[1]) + (t[2] + t[3])) + (t[4] + t[5]);
    size_t block = 0;
    for (size_t end = 0; (end += count / 6 + (block < count % 6)) <= index;)
        block++;
    double sum = t[block];
    for (size_t step = 1; step < 6; step++)
        sum += t[(block + step) % 6];
    return sum;
}

TEST(sums_of_doubles_have_the_same_bits_whatever_the_timing, .ranks = 6)
{
    start();
    for (size_t round = 0; round < 12; round++) {
        const size_t count = double_counts[round % 2];
        double *values = allocate(count * sizeof *values);
        for (size_t i = 0; i < count; i++)
            values[i] = term_of(rank, i);
        pause_ms(rank == (int)round / 2 ? 3 : 0);
        ok(pp_allreduce(port, values, count, PP_DOUBLE, PP_SUM));
        for (size_t i = 0; i < count; i++)
            assert_int_equal(bits_of(values[i]), bits_of(sum_in_order(i, count)));
        free(values);
    }
}

/* ---- Cost ---- */

static uint64_t rise_of(const char *name, uint64_t *earlier)
{
    const uint64_t before = *earlier;
    *earlier = counter(name);
    return *earlier - before;
}

TEST(small_data_takes_a_logarithmic_number_of_rounds, .ranks = 16)
{
    start();
    uint64_t letters = counter("letters_sent"), frames = counter("frames_sent");
    ok(pp_barrier(port));
    assert_int_equal(rise_of("letters_sent", &letters), 4);
    broadcast(5, 100);
    assert_int_equal(rise_of("letters_sent", &letters), 4);
    allgather(100, APART);
    assert_int_equal(rise_of("letters_sent", &letters), 4);
    allreduce(100, PP_INT64, PP_SUM);
    assert_int_equal(rise_of("letters_sent", &letters), 4);
    assert_int_equal(rise_of("frames_sent", &frames), 16);
    assert_int_equal(counter("parcels_sent"), 0);
}

TEST(large_data_goes_in_segments_and_no_rank_sends_more_than_it_must, .ranks = 4)
{
    const size_t share = MIB, total = 4 * share;
    start();
    uint64_t bytes = counter("letter_bytes"), letters = counter("letters_sent");
    broadcast(1, total);
    assert_int_equal(rise_of("letter_bytes", &bytes), rank == 0 ? 0 : total);
    assert_in_range(rise_of("letters_sent", &letters), rank == 0 ? 2 : 2 + 3,
                    2 + total / (3 * KIB));
    allgather(share, IN_ITS_PLACE);
    assert_int_equal(rise_of("letter_bytes", &bytes), 3 * share);
    allreduce(total / 8, PP_UINT64, PP_MAX);
    assert_int_equal(rise_of("letter_bytes", &bytes), 2 * 3 * share);
}
