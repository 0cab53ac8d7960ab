/* Small sums on sizes, and copies too short to be worth a call. */
#ifndef PPI_BYTES_H
#define PPI_BYTES_H

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define PPI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PPI_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Keeps a rarer case from costing the common one registers. */
#define PPI_OUT_OF_LINE __attribute__((noinline))
/* For a step of a path that latency depends on, which the compiler would find too long. */
#define PPI_IN_LINE inline __attribute__((always_inline))

enum { PPI_KIB = 1 << 10, PPI_MIB = 1 << 20, PPI_CACHE_LINE = 64, PPI_SHORT_COPY = 32 };

static inline uint64_t ppi_min(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t ppi_max(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* `unit` is a power of two. */
static inline uint64_t ppi_round_up(uint64_t size, uint64_t unit)
{
    return (size + unit - 1) & ~(unit - 1);
}

/* A Fibonacci hash: numbers that are close together give results that are far apart. */
static inline uint32_t ppi_scatter(uint64_t number)
{
    return (uint32_t)(number * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* Zeroed memory, for free(), that shares no cache line with any other: nor a pair of lines, which
 * is what processors fetch. For whatever one lane writes often. */
static inline void *ppi_alloc_aligned(size_t size)
{
    const size_t pair = 2 * PPI_CACHE_LINE;
    void *block = aligned_alloc(pair, ppi_round_up(size, pair));
    return block ? memset(block, 0, size) : NULL;
}

/* Starts to take a cache line from whoever reads it, for a store that is about to come. */
static inline void ppi_prefetch_to_write(const void *line)
{
#ifdef __x86_64__
    /* The builtin asks only to read, unless the build is for one kind of processor. */
    __asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* For up to PPI_SHORT_COPY bytes: moves that may overlap cover each range of sizes. None is wider
 * than 8 bytes, as a load that spans two recent stores has to wait for both. */
static inline void ppi_copy_short(void *to, const void *from, size_t size)
{
    uint8_t *out = to;
    const uint8_t *in = from;
    if (PPI_LIKELY(size >= 8)) {
        memcpy(out, in, 8);
        if (PPI_UNLIKELY(size > 16)) {
            memcpy(out + 8, in + 8, 8);
            memcpy(out + size - 16, in + size - 16, 8);
        }
        memcpy(out + size - 8, in + size - 8, 8);
    } else if (size >= 4) {
        memcpy(out, in, 4);
        memcpy(out + size - 4, in + size - 4, 4);
    } else if (size > 0) {
        out[0] = in[0];
        out[size / 2] = in[size / 2];
        out[size - 1] = in[size - 1];
    }
}

/* The same, and clears what is left of the last 8 bytes; or 8 bytes, if there are none. */
static inline void ppi_copy_padded(void *to, const void *from, size_t size)
{
    if (PPI_LIKELY(size == 8)) {
        memcpy(to, from, 8);
        return;
    }
    memset((uint8_t *)to + ((size - (size > 0)) & ~(size_t)7), 0, 8);
    ppi_copy_short(to, from, size);
}

/* memcpy that is quick for a few bytes, and accepts NULL for none. */
static inline void ppi_copy(void *to, const void *from, size_t size)
{
    if (PPI_LIKELY(size <= PPI_SHORT_COPY))
        ppi_copy_short(to, from, size);
    else
        memcpy(to, from, size);
}

#endif
