/* The results of a group's collectives, for every type and op, against a reference that works on
 * one value at a time. */
#include <math.h>

#include "harness/group.h"

enum { TYPES = PP_UINT8 + 1, OPS = PP_BIT_XOR + 1, GUARD = 9, UNTOUCHED = 0xEE };

static const struct format {
    size_t size;
    int fraction_bits; /* 0 for an integer. */
    bool is_signed;
} formats[TYPES] = {
    [PP_INT64] = {8, 0, true},   [PP_UINT64] = {8, 0, false}, [PP_INT32] = {4, 0, true},
    [PP_UINT32] = {4, 0, false}, [PP_INT8] = {1, 0, true},    [PP_UINT8] = {1, 0, false},
    [PP_DOUBLE] = {8, 52, true}, [PP_FLOAT] = {4, 23, true},  [PP_FLOAT16] = {2, 10, true},
    [PP_BFLOAT16] = {2, 7, true}};

struct reduction {
    pp_type type;
    pp_reduce_op op;
};

static bool makes_sense(struct reduction reduction)
{
    return reduction.op < PP_BIT_AND || formats[reduction.type].fraction_bits == 0;
}

/* ---- The reference ---- */

static int bias_of(const struct format *format)
{
    return (1 << (8 * (int)format->size - format->fraction_bits - 2)) - 1;
}

/* Rounds a finite value to nearest, and gives its bits. */
static uint64_t encode(pp_type type, double value)
{
    const struct format *format = &formats[type];
    const uint64_t sign = (uint64_t)(signbit(value) != 0) << (8 * format->size - 1);
    const int least = 1 - bias_of(format);
    const int exponent = value == 0 || ilogb(value) < least ? least : ilogb(value);
    const uint64_t digits =
        (uint64_t)nearbyint(ldexp(fabs(value), format->fraction_bits - exponent));
    const uint64_t infinity = (uint64_t)(2 * bias_of(format) + 1) << format->fraction_bits;
    const uint64_t bits = ((uint64_t)(exponent - least) << format->fraction_bits) + digits;
    return sign | (bits < infinity ? bits : infinity);
}

static double decode(pp_type type, uint64_t bits)
{
    const struct format *format = &formats[type];
    const uint64_t one = UINT64_C(1) << format->fraction_bits;
    const uint64_t sign = UINT64_C(1) << (8 * format->size - 1);
    const int field = (int)((bits & (sign - 1)) / one);
    const double value = ldexp((double)(bits % one + (field ? one : 0)),
                               (field ? field : 1) - bias_of(format) - format->fraction_bits);
    return bits & sign ? -value : value;
}

static uint64_t word_of(int member, size_t index)
{
    uint64_t word = (index * MAX_RANKS + (size_t)member + 1) * 0x9E3779B97F4A7C15U;
    word = (word ^ word >> 29) * 0xBF58476D1CE4E5B9U;
    return word ^ word >> 32;
}

/* Integers have any bits. Floating-point values are such that no order of combining them rounds. */
static uint64_t value_of(struct reduction reduction, int member, size_t index)
{
    const uint64_t word = word_of(member, index);
    if (formats[reduction.type].fraction_bits == 0)
        return reduction.op == PP_PRODUCT ? word | 1 : word;
    const double magnitude = reduction.op != PP_PRODUCT ? (double)(1 + word % 7)
                             : word % 2                 ? 1
                             : member % 2               ? 2
                                                        : 0.5;
    return encode(reduction.type, word >> 63 ? -magnitude : magnitude);
}

static uint64_t combine(struct reduction reduction, uint64_t a, uint64_t b)
{
    const pp_type type = reduction.type;
    const pp_reduce_op op = reduction.op;
    if (formats[type].fraction_bits > 0) {
        const double x = decode(type, a), y = decode(type, b);
        return encode(type, op == PP_SUM                ? x + y
                            : op == PP_PRODUCT          ? x * y
                            : (x < y) == (op == PP_MIN) ? x
                                                        : y);
    }
    const size_t shift = 64 - 8 * formats[type].size;
    const bool is_less = formats[type].is_signed ? (int64_t)(a << shift) < (int64_t)(b << shift)
                                                 : a << shift < b << shift;
    const uint64_t results[OPS] = {a + b, is_less ? a : b, is_less ? b : a, a * b, a & b, a | b,
                                   a ^ b};
    return results[op];
}

/* ---- One collective ---- */

/* The values repeat after a prime count, so that the reference is quick on large data. */
enum { PERIOD = 251 };

/* Memory at an odd address, between bytes that must stay as they are. */
static uint8_t *guarded(size_t size)
{
    return (uint8_t *)memset(allocate(size + 2 * GUARD), UNTOUCHED, size + 2 * GUARD) + GUARD;
}

static void free_guarded(uint8_t *data, size_t size)
{
    for (size_t i = 0; i < GUARD; i++)
        assert_true((data - GUARD)[i] == UNTOUCHED && data[size + i] == UNTOUCHED);
    free(data - GUARD);
}

/* The reduction over the members from `first` up to `end`, of the values from `start` on. */
static uint8_t *values_of(struct reduction reduction, int first, int end, size_t start,
                          size_t count)
{
    const size_t size = formats[reduction.type].size;
    uint8_t *values = guarded(count * size);
    for (size_t i = 0; i < count && i < PERIOD; i++) {
        uint64_t value = value_of(reduction, first, (start + i) % PERIOD);
        for (int member = first + 1; member < end; member++)
            value = combine(reduction, value, value_of(reduction, member, (start + i) % PERIOD));
        memcpy(values + i * size, &value, size);
    }
    for (size_t at = PERIOD * size; at < count * size; at += PERIOD * size)
        memcpy(values + at, values,
               count * size - at < PERIOD * size ? count * size - at : PERIOD * size);
    return values;
}

static void check_values(const uint8_t *actual, struct reduction reduction, int first, int end,
                         size_t start, size_t count)
{
    const size_t size = count * formats[reduction.type].size;
    uint8_t *expected = values_of(reduction, first, end, start, count);
    if (memcmp(actual, expected, size) != 0)
        fail_msg("%zu values of type %d with op %d over members %d to %d are wrong", count,
                 reduction.type, reduction.op, first, end - 1);
    free_guarded(expected, size);
}

enum kind { ALLREDUCE, REDUCE, REDUCE_SCATTER, KINDS };

static void reduce(pp_group *group, enum kind kind, struct reduction reduction, size_t count,
                   bool is_in_place)
{
    const int size = pp_group_size(group), index = pp_group_index(group), root = (int)count % size;
    const size_t given = count * (kind == REDUCE_SCATTER ? (size_t)size : 1);
    const size_t value_size = formats[reduction.type].size;
    uint8_t *mine = values_of(reduction, index, index + 1, 0, given);
    uint8_t *apart = guarded(count * value_size), *result = is_in_place ? mine : apart;
    const bool has_result = kind != REDUCE || index == root;
    if (kind == REDUCE)
        ok(collect(pp_post_reduce, group, root, mine, has_result ? result : NULL, count,
                   reduction.type, reduction.op));
    else
        ok(collect((kind == ALLREDUCE ? pp_post_allreduce : pp_post_reduce_scatter), group, mine,
                   result, count, reduction.type, reduction.op));
    if (has_result)
        check_values(result, reduction, 0, size, kind == REDUCE_SCATTER ? (size_t)index * count : 0,
                     count);
    if (!is_in_place || !has_result)
        check_values(mine, reduction, index, index + 1, 0, given);
    free_guarded(mine, given * value_size);
    free_guarded(apart, count * value_size);
}

static const struct reduction bytes = {PP_UINT8, PP_SUM};

static void broadcast_and_gather(pp_group *group, size_t size)
{
    const int members = pp_group_size(group), index = pp_group_index(group);
    const int root = (int)size % members;
    uint8_t *mine = values_of(bytes, index, index + 1, 0, size);
    uint8_t *everyones = guarded(size * (size_t)members);
    ok(collect(pp_post_allgather, group, mine, everyones, size));
    for (int member = 0; member < members; member++)
        check_values(everyones + (size_t)member * size, bytes, member, member + 1, 0, size);
    ok(collect(pp_post_broadcast, group, root, mine, size));
    check_values(mine, bytes, root, root + 1, 0, size);
    free_guarded(mine, size);
    free_guarded(everyones, size * (size_t)members);
}

/* A third of the chunks are empty. */
static size_t chunk_size(int from, int to, size_t most)
{
    const uint64_t word = word_of(from, (size_t)to);
    return word % 3 == 0 ? 0 : word / 3 % (most + 1);
}

static void exchange(pp_group *group, size_t most)
{
    const int size = pp_group_size(group), index = pp_group_index(group);
    pp_chunk out[MAX_RANKS], in[MAX_RANKS];
    for (int i = 0; i < size; i++) {
        out[i].size = chunk_size(index, i, most);
        out[i].data = values_of(bytes, index, index + 1, (size_t)i, out[i].size);
        in[i].size = chunk_size(i, index, most);
        in[i].data = guarded(in[i].size);
    }
    ok(collect(pp_post_alltoall, group, out, in));
    for (int i = 0; i < size; i++) {
        check_values(in[i].data, bytes, i, i + 1, (size_t)index, in[i].size);
        free_guarded((uint8_t *)in[i].data, in[i].size);
        free_guarded((uint8_t *)out[i].data, out[i].size);
    }
}

/* ---- Tests ---- */

static struct reduction next_reduction(unsigned *turn)
{
    for (;;) {
        const struct reduction reduction = {(pp_type)(*turn % TYPES), (pp_reduce_op)(*turn % OPS)};
        ++*turn;
        if (makes_sense(reduction))
            return reduction;
    }
}

static void try_every_kind(pp_group *group, size_t count, unsigned *turn)
{
    for (enum kind kind = 0; kind < KINDS; kind++) {
        const size_t shares =
            kind == REDUCE_SCATTER && count > 1 ? (size_t)pp_group_size(group) : 1;
        const bool is_in_place = *turn % 2;
        reduce(group, kind, next_reduction(turn), count / shares, is_in_place);
    }
    broadcast_and_gather(group, count);
    exchange(group, count);
    ok(collect(pp_post_barrier, group));
}

TEST(every_collective_is_right_for_1_to_17_members, .ranks = UP_TO(17))
{
    static const size_t counts[] = {0, 1, 77, 20011, 150001};
    start();
    for (int size = 1; size <= ranks; size += is_scaled && size > 2 ? 7 : 1) {
        int peers[MAX_RANKS];
        for (int i = 0; i < size; i++)
            peers[i] = (size + 3 - i % size) % size;
        pp_group *group = NULL;
        if (rank < size)
            ok(pp_group_open(port, size % 2 ? peers : NULL, size, 0, &group));
        unsigned turn = 13 * (unsigned)size;
        for (size_t i = 0; group && i < COUNT_OF(counts) - is_small; i++)
            try_every_kind(group, counts[i], &turn);
        pp_group_close(group);
        renew_deadline();
    }
}

TEST(every_type_works_with_every_op_that_makes_sense, .ranks = UP_TO(3))
{
    start();
    pp_group *group = group_of_first(ranks, 0);
    for (unsigned turn = 0; turn < TYPES * OPS; turn++) {
        const struct reduction reduction = {(pp_type)(turn % TYPES), (pp_reduce_op)(turn % OPS)};
        uint64_t value = 0;
        if (!makes_sense(reduction)) {
            collect_fails(PP_ERR_ARGUMENT, "takes integers", pp_post_allreduce, group, &value,
                          &value, 1, reduction.type, reduction.op);
            fails(PP_ERR_ARGUMENT, "takes integers",
                  pp_allreduce(port, &value, 1, reduction.type, reduction.op));
            continue;
        }
        for (enum kind kind = 0; kind < KINDS; kind++) {
            reduce(group, kind, reduction, 259, turn % 2);
            reduce(group, kind, reduction, 26001 / formats[reduction.type].size, turn % 3);
        }
        uint8_t *values = values_of(reduction, rank, rank + 1, 0, 77);
        ok(pp_allreduce(port, values, 77, reduction.type, reduction.op));
        check_values(values, reduction, 0, ranks, 0, 77);
        free_guarded(values, 77 * formats[reduction.type].size);
    }
}

static void try_large_data(void)
{
    start();
    pp_group *group = group_of_first(ranks, 0);
    unsigned turn = 0;
    try_every_kind(group, is_small ? 300001 : 1500001, &turn);
    try_every_kind(group, 300007, &turn);
}

TEST(large_data_is_right_on_two_members, .ranks = 2)
{
    try_large_data();
}

TEST(large_data_is_right_in_the_smallest_queues, .ranks = 3,
     .settings = SMALLEST_QUEUES " max_parcel_size=1 max_backlog=0 rendezvous_threshold=1")
{
    try_large_data();
}

/* Every finite value meets several others, which reaches the subnormals, ties and overflow. */
TEST(each_step_on_16_bits_rounds_to_nearest, .ranks = 2)
{
    enum { COUNT = 1 << 16 };
    static uint16_t values[COUNT];
    start();
    for (unsigned turn = 0; turn < SCALED(16U); turn++) {
        const struct reduction reduction = {turn % 2 ? PP_BFLOAT16 : PP_FLOAT16,
                                            turn / 2 % 2 ? PP_PRODUCT : PP_SUM};
        const uint16_t infinity = (uint16_t)encode(reduction.type, 1e300);
        for (size_t i = 0; i < COUNT; i++)
            values[i] =
                (uint16_t)(rank == 0 ? i : i + word_of((int)turn, i) % (64U << turn / 4 * 3));
        ok(pp_allreduce(port, values, COUNT, reduction.type, reduction.op));
        for (size_t i = 0; i < COUNT; i++) {
            const uint16_t other = (uint16_t)(i + word_of((int)turn, i) % (64U << turn / 4 * 3));
            if ((i & infinity) != infinity && (other & infinity) != infinity)
                assert_int_equal(values[i], combine(reduction, i, other));
        }
    }
}

/* Gloo adds one member's value after another in the 16-bit type, and rounds each sum. */
TEST(sums_of_16_bit_values_err_no_more_than_sums_in_turn, .ranks = 17)
{
    enum { SAMPLES = 4000, MOST = 80000 };
    static uint16_t values[MOST];
    start();
    pp_group *group = group_of_first(ranks, 0);
    for (unsigned turn = 0; turn < 4; turn++) {
        const struct reduction sum = {turn % 2 ? PP_BFLOAT16 : PP_FLOAT16, PP_SUM};
#define TERM(member, i) encode(sum.type, (double)(word_of(member, i) % 100000) / 70000)
        for (size_t i = 0; i < SAMPLES; i++)
            values[i] = (uint16_t)TERM(rank, i);
        ok(collect(pp_post_allreduce, group, values, values, turn < 2 ? SAMPLES : MOST, sum.type,
                   PP_SUM));
        double our_squares = 0, their_squares = 0;
        for (size_t i = 0; rank == 0 && i < SAMPLES; i++) {
            double exact = 0;
            uint64_t in_turn = 0;
            for (int member = 0; member < ranks; member++) {
                exact += decode(sum.type, TERM(member, i));
                in_turn = combine(sum, in_turn, TERM(member, i));
            }
            our_squares += pow(decode(sum.type, values[i]) - exact, 2);
            their_squares += pow(decode(sum.type, in_turn) - exact, 2);
        }
        assert_true(rank > 0 || (our_squares > 0 && sqrt(our_squares / their_squares) < 1.05));
    }
}

TEST(sums_that_round_have_the_same_bits_on_every_member_and_every_time, .ranks = 5)
{
    enum { MOST = 30001 };
    static float values[MOST], results[5][MOST], first[MOST];
    start();
    pp_group *group = group_of_first(ranks, 0);
    for (size_t i = 0; i < MOST; i++)
        values[i] = (float)(int64_t)word_of(rank, i);
    for (int round = 0; round < 10; round++) {
        const size_t count = round < 5 ? 100 : MOST;
        pause_ms(rank == round % 5 ? 3 : 0);
        ok(collect(pp_post_allreduce, group, values, results[rank], count, PP_FLOAT, PP_SUM));
        ok(collect(pp_post_allgather, group, results[rank], results, sizeof *results));
        if (round % 5 == 0)
            memcpy(first, results[0], sizeof first);
        for (int member = 0; member < ranks; member++)
            assert_memory_equal(results[member], first, count * sizeof *first);
    }
}
