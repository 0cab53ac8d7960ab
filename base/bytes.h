/* Compiler hints, arithmetic on sizes, hashes, and copies that are too short to be worth a call. */
#pragma once

#include <assert.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define PPI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define PPI_UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Keeps a rare path from using up the registers of a common one. */
#define PPI_OUT_OF_LINE __attribute__((noinline))
/* Forces the inlining of a function on a fast path, which the compiler would find too long. */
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
    assert(unit > 0 && (unit & (unit - 1)) == 0);
    return (size + unit - 1) & ~(unit - 1);
}

/* A Fibonacci hash: numbers that are close together give results that are far apart. */
static inline uint32_t ppi_scatter(uint64_t number)
{
    return (uint32_t)(number * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

/* Combines a hash with another value, by the step function of splitmix64. */
static inline uint64_t ppi_mix(uint64_t hash, uint64_t more)
{
    hash = (hash ^ more) + UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    hash = (hash ^ hash >> 27) * UINT64_C(0x94d049bb133111eb);
    return hash ^ hash >> 31;
}

/* Stores `value` in `*seen`, and returns whether that changed `*seen`. */
static inline bool ppi_update_seen(uint64_t *seen, uint64_t value)
{
    const bool differs = *seen != value;
    *seen = value;
    return differs;
}

/* Returns zeroed memory, to be released with free(), for data that one lane writes often. To
 * prevent false sharing, the block has whole pairs of cache lines, which is what processors
 * fetch. */
static inline void *ppi_alloc_aligned(size_t size)
{
    const size_t pair = 2 * PPI_CACHE_LINE;
    void *block = aligned_alloc(pair, ppi_round_up(size, pair));
    return block ? memset(block, 0, size) : NULL;
}

/* Makes room for one more item in an array that holds `count` items of `size` bytes. `array` is the
 * address of the array's pointer, which starts as NULL. The array doubles whenever `count` is a
 * power of two, so nobody stores its capacity. Returns false if memory has run out. */
static inline bool ppi_array_make_room(void *array, size_t count, size_t size)
{
    if (count & (count - 1))
        return true;
    void *items;
    memcpy(&items, array, sizeof items);
    items = reallocarray(items, count ? 2 * count : 1, size);
    if (items)
        memcpy(array, &items, sizeof items);
    return items != NULL;
}

/* Prefetches a cache line in the exclusive state, for a store that is about to come. */
static inline void ppi_prefetch_to_write(const void *line)
{
#ifdef __x86_64__
    /* The builtin prefetches only for reading, unless the build targets a particular processor. */
    __asm__ volatile("prefetchw (%0)" : : "r"(line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/* Copies up to PPI_SHORT_COPY bytes with moves that may overlap each other. No move is wider than 8
 * bytes, because a load that spans two recent stores defeats store forwarding. */
static inline void ppi_copy_short(void *to, const void *from, size_t size)
{
    assert(size <= PPI_SHORT_COPY);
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

/* Like ppi_copy_short, but pads with zeros to a multiple of 8 bytes, and to at least 8. */
static inline void ppi_copy_padded(void *to, const void *from, size_t size)
{
    if (PPI_LIKELY(size == 8)) {
        memcpy(to, from, 8);
        return;
    }
    memset((uint8_t *)to + ((size - (size > 0)) & ~(size_t)7), 0, 8);
    ppi_copy_short(to, from, size);
}

/* A memcpy that is quick for a few bytes, and accepts NULL if the size is 0. */
static inline void ppi_copy(void *to, const void *from, size_t size)
{
    if (PPI_LIKELY(size <= PPI_SHORT_COPY))
        ppi_copy_short(to, from, size);
    else
        memcpy(to, from, size);
}
