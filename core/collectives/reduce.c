/* Sums, minima and maxima that are commutative down to the last bit.
 *
 * In recursive doubling both partners compute the result, with the operands in opposite order. The
 * processor's own instructions would keep the payload of the first NaN, and the second of two
 * zeros. */
#include "core/collectives/reduce.h"

#include <math.h>

#include <parcelport.h>

/* Also serves signed integers, whose sum has the same bits in two's complement. */
static uint64_t sum_of_integers(uint64_t a, uint64_t b)
{
    return a + b;
}

static int64_t min_of_signed(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t max_of_signed(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static double sum_of_doubles(double a, double b)
{
    double sum = a + b;
    return isnan(sum) ? (double)NAN : sum;
}

union number {
    double value;
    uint64_t bits;
};

/* The bits of `a` if `is_kept`, and otherwise zeros. A branch here would often be mispredicted. */
static uint64_t bits_if(bool is_kept, double a)
{
    return (union number){a}.bits & -(uint64_t)is_kept;
}

/* Equal operands are ORed together, so the minimum of -0 and +0 is -0 in either order. */
static double min_of_doubles(double a, double b)
{
    const union number min = {.bits = bits_if(a <= b, a) | bits_if(b <= a, b)};
    return isunordered(a, b) ? (double)NAN : min.value;
}

static double max_of_doubles(double a, double b)
{
    return isunordered(a, b) ? (double)NAN : -min_of_doubles(-a, -b);
}

/* A loop for each function, so that the compiler can inline and vectorise it. */
#define DEFINE_LOOP(function, type)                                                     \
    static void each_##function(uint8_t *restrict ours, const uint8_t *restrict theirs, \
                                size_t size)                                            \
    {                                                                                   \
        for (size_t at = 0; at < size; at += PPI_VALUE_SIZE) {                          \
            type a, b;                                                                  \
            memcpy(&a, ours + at, sizeof a);                                            \
            memcpy(&b, theirs + at, sizeof b);                                          \
            a = function(a, b);                                                         \
            memcpy(ours + at, &a, sizeof a);                                            \
        }                                                                               \
    }

DEFINE_LOOP(sum_of_integers, uint64_t)
DEFINE_LOOP(min_of_signed, int64_t)
DEFINE_LOOP(max_of_signed, int64_t)
DEFINE_LOOP(ppi_min, uint64_t)
DEFINE_LOOP(ppi_max, uint64_t)
DEFINE_LOOP(sum_of_doubles, double)
DEFINE_LOOP(min_of_doubles, double)
DEFINE_LOOP(max_of_doubles, double)

void ppi_reduce(const struct ppi_collective_args *args, void *ours, const void *theirs, size_t size)
{
    /* Indexed by type, and then by op. */
    static void (*const loops[][PP_MAX + 1])(uint8_t *, const uint8_t *, size_t) = {
        [PP_INT64] = {each_sum_of_integers, each_min_of_signed, each_max_of_signed},
        [PP_UINT64] = {each_sum_of_integers, each_ppi_min, each_ppi_max},
        [PP_DOUBLE] = {each_sum_of_doubles, each_min_of_doubles, each_max_of_doubles},
    };
    loops[args->type][args->op](ours, theirs, size);
}
