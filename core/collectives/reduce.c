/* Reductions that are commutative down to the last bit, in loops that the compiler vectorises.
 *
 * In recursive doubling both partners compute the result, with the operands in opposite order. The
 * processor's own instructions would keep the payload of the first NaN, and the second of two
 * zeros. No function here has a branch, which would prevent vectorising. */
#include "core/collectives/reduce.h"

#include <math.h>
#include <string.h>

#include "base/bytes.h"

size_t ppi_type_size(pp_type type)
{
    static const uint8_t sizes[PPI_TYPE_COUNT] = {
        [PP_INT64] = 8,    [PP_UINT64] = 8, [PP_DOUBLE] = 8, [PP_FLOAT] = 4, [PP_FLOAT16] = 2,
        [PP_BFLOAT16] = 2, [PP_INT32] = 4,  [PP_UINT32] = 4, [PP_INT8] = 1,  [PP_UINT8] = 1};
    return sizes[type];
}

bool ppi_type_is_floating(pp_type type)
{
    return type >= PP_DOUBLE && type <= PP_BFLOAT16;
}

/* NOLINTBEGIN(bugprone-macro-parentheses): many of these arguments are types. */

/* ---- One value ---- */

/* A signed sum or product has the bits of the unsigned one, which may wrap around. */
#define DEFINE_INTEGER(name, type, unsigned_type)                       \
    static PPI_IN_LINE type name(pp_reduce_op op, type a, type b)       \
    {                                                                   \
        const unsigned_type x = (unsigned_type)a, y = (unsigned_type)b; \
        return (type)(op == PP_SUM       ? x + y                        \
                      : op == PP_MIN     ? (a < b ? x : y)              \
                      : op == PP_MAX     ? (a > b ? x : y)              \
                      : op == PP_PRODUCT ? x * y                        \
                      : op == PP_BIT_AND ? x & y                        \
                      : op == PP_BIT_OR  ? x | y                        \
                                         : x ^ y);                       \
    }

DEFINE_INTEGER(combine_int64, int64_t, uint64_t)
DEFINE_INTEGER(combine_uint64, uint64_t, uint64_t)
DEFINE_INTEGER(combine_int32, int32_t, uint32_t)
DEFINE_INTEGER(combine_uint32, uint32_t, uint32_t)
DEFINE_INTEGER(combine_int8, int8_t, uint32_t)
DEFINE_INTEGER(combine_uint8, uint8_t, uint32_t)

/* Equal operands are ORed together, so the minimum of -0 and +0 is -0 in either order. */
#define DEFINE_FLOATING(type, word)                                                               \
    static PPI_IN_LINE word bits_of_##type(type value)                                            \
    {                                                                                             \
        word bits;                                                                                \
        memcpy(&bits, &value, sizeof bits);                                                       \
        return bits;                                                                              \
    }                                                                                             \
    static PPI_IN_LINE type type##_of_bits(word bits)                                             \
    {                                                                                             \
        type value;                                                                               \
        memcpy(&value, &bits, sizeof value);                                                      \
        return value;                                                                             \
    }                                                                                             \
    static PPI_IN_LINE type min_of_##type(type a, type b)                                         \
    {                                                                                             \
        return type##_of_bits(bits_of_##type(a < b ? a : b) | bits_of_##type(b < a ? b : a));     \
    }                                                                                             \
    static PPI_IN_LINE type combine_##type(pp_reduce_op op, type a, type b)                       \
    {                                                                                             \
        const bool compares = op == PP_MIN || op == PP_MAX;                                       \
        const type result = op == PP_MIN   ? min_of_##type(a, b)                                  \
                            : op == PP_MAX ? -min_of_##type(-a, -b)                               \
                            : op == PP_SUM ? a + b                                                \
                                           : a * b;                                               \
        return (compares ? isunordered(a, b) : isunordered(result, result)) ? (type)NAN : result; \
    }

DEFINE_FLOATING(double, uint64_t)
DEFINE_FLOATING(float, uint32_t)

/* Rounds to nearest, ties to even, and drops `count` bits. */
static PPI_IN_LINE uint32_t round_off(uint32_t bits, unsigned count)
{
    return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

static PPI_IN_LINE uint16_t combine_bfloat16(pp_reduce_op op, uint16_t a, uint16_t b)
{
    const float result =
        combine_float(op, float_of_bits((uint32_t)a << 16), float_of_bits((uint32_t)b << 16));
    return (uint16_t)round_off(bits_of_float(result), 16);
}

enum { HALF_SIGN = 0x8000, HALF_INFINITY = 0x7c00, HALF_NAN = 0x7e00, HALF_LEAST_NORMAL = 0x400 };
/* A float has this many more bits of fraction, and its exponent has this much more bias. */
enum { MORE_FRACTION = 13, MORE_BIAS = (127 - 15) << 23 };

static PPI_IN_LINE uint32_t choose(bool condition, uint32_t a, uint32_t b)
{
    const uint32_t mask = -(uint32_t)condition;
    return (a & mask) | (b & ~mask);
}

/* Neither conversion makes a subnormal float, which a program may have told the processor to
 * flush to zero. */
static PPI_IN_LINE float float_of_half(uint32_t half)
{
    const uint32_t magnitude = half & (HALF_SIGN - 1);
    const uint32_t normal =
        (magnitude << MORE_FRACTION) + choose(magnitude < HALF_INFINITY, MORE_BIAS, 2 * MORE_BIAS);
    const uint32_t subnormal = bits_of_float((float)(int32_t)magnitude * 0x1p-24F);
    return float_of_bits((half & HALF_SIGN) << 16 |
                         choose(magnitude < HALF_LEAST_NORMAL, subnormal, normal));
}

static PPI_IN_LINE uint16_t half_of_float(float value)
{
    const uint32_t bits = bits_of_float(value), magnitude = bits & INT32_MAX;
    /* The last bit of 0.5 is worth 2^-24, so the addition rounds to a subnormal half. */
    const uint32_t subnormal = bits_of_float(float_of_bits(magnitude) + 0.5F) - bits_of_float(0.5F);
    const uint32_t normal = round_off(magnitude - MORE_BIAS, MORE_FRACTION);
    const uint32_t finite = choose(magnitude < bits_of_float(0x1p-14F), subnormal,
                                   choose(normal < HALF_INFINITY, normal, HALF_INFINITY));
    return (uint16_t)((bits >> 16 & HALF_SIGN) |
                      choose(magnitude > bits_of_float(INFINITY), HALF_NAN, finite));
}

static PPI_IN_LINE uint16_t combine_float16(pp_reduce_op op, uint16_t a, uint16_t b)
{
    return half_of_float(combine_float(op, float_of_half(a), float_of_half(b)));
}

/* ---- The loops ---- */

/* Each value is read before it is written, so `result` may be `ours`. */
#ifdef __clang__
#define INDEPENDENT
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif

#define LOOP(function, type, op)                                     \
    case op:                                                         \
        INDEPENDENT for (size_t i = 0; i < size / sizeof(type); i++) \
        {                                                            \
            type a, b;                                               \
            memcpy(&a, ours + i * sizeof a, sizeof a);               \
            memcpy(&b, theirs + i * sizeof b, sizeof b);             \
            a = function(op, a, b);                                  \
            memcpy(result + i * sizeof a, &a, sizeof a);             \
        }                                                            \
        break;
#define ARITHMETIC(function, type) \
    LOOP(function, type, PP_SUM)   \
    LOOP(function, type, PP_MIN) LOOP(function, type, PP_MAX) LOOP(function, type, PP_PRODUCT)
#define BITWISE(function, type)      \
    LOOP(function, type, PP_BIT_AND) \
    LOOP(function, type, PP_BIT_OR) LOOP(function, type, PP_BIT_XOR)
#define TYPE(constant, loops) \
    case constant:            \
        switch (op) {         \
        default:              \
            loops             \
        }                     \
        break;

#define PARAMETERS                                                                              \
    pp_type type, pp_reduce_op op, uint8_t *result, const uint8_t *ours, const uint8_t *theirs, \
        size_t size

/* NOLINTEND(bugprone-macro-parentheses) */

/* NOLINTNEXTLINE(readability-function-size,readability-function-cognitive-complexity) */
static PPI_IN_LINE void reduce(PARAMETERS)
{
    switch (type) {
        TYPE(PP_INT64, ARITHMETIC(combine_int64, int64_t) BITWISE(combine_int64, int64_t))
        TYPE(PP_UINT64, ARITHMETIC(combine_uint64, uint64_t) BITWISE(combine_uint64, uint64_t))
        TYPE(PP_INT32, ARITHMETIC(combine_int32, int32_t) BITWISE(combine_int32, int32_t))
        TYPE(PP_UINT32, ARITHMETIC(combine_uint32, uint32_t) BITWISE(combine_uint32, uint32_t))
        TYPE(PP_INT8, ARITHMETIC(combine_int8, int8_t) BITWISE(combine_int8, int8_t))
        TYPE(PP_UINT8, ARITHMETIC(combine_uint8, uint8_t) BITWISE(combine_uint8, uint8_t))
        TYPE(PP_DOUBLE, ARITHMETIC(combine_double, double))
        TYPE(PP_FLOAT, ARITHMETIC(combine_float, float))
        TYPE(PP_FLOAT16, ARITHMETIC(combine_float16, uint16_t))
        TYPE(PP_BFLOAT16, ARITHMETIC(combine_bfloat16, uint16_t))
    }
}

#ifdef __x86_64__
__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"))) static void with_avx512(PARAMETERS)
{
    reduce(type, op, result, ours, theirs, size);
}

__attribute__((target("avx2"))) static void with_avx2(PARAMETERS)
{
    reduce(type, op, result, ours, theirs, size);
}
#endif

void ppi_reduce(pp_type type, pp_reduce_op op, void *result, const void *ours, const void *theirs,
                size_t size)
{
#ifdef __x86_64__
    if (size >= PPI_CACHE_LINE && __builtin_cpu_supports("avx2")) {
        const bool has_avx512 = __builtin_cpu_supports("avx512bw") &&
                                __builtin_cpu_supports("avx512dq") &&
                                __builtin_cpu_supports("avx512vl");
        (has_avx512 ? with_avx512 : with_avx2)(type, op, result, ours, theirs, size);
        return;
    }
#endif
    reduce(type, op, result, ours, theirs, size);
}
