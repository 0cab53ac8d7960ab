/* AVX2 loops where the processor has them, and memcpy elsewhere. */
#include "base/long_copy.h"

#ifdef __x86_64__
#include <immintrin.h>

#define WITH_VECTORS __attribute__((target("avx2,prfchw")))

enum { PAGE = 4 * PPI_KIB, AHEAD = PPI_KIB };

/* Whole lines of the destination: a store to part of one would have to read it first. */
static inline __attribute__((always_inline)) WITH_VECTORS void
copy_lines(uint8_t *to, const uint8_t *from, size_t size, bool passes_caches)
{
    const size_t start = -(uintptr_t)to % PPI_CACHE_LINE;
    const size_t end = size - (size - start) % PPI_CACHE_LINE;
    if (end < size)
        __builtin_prefetch(to + end, 1);
    memcpy(to, from, start);
    for (size_t at = start; at < end; at += PPI_CACHE_LINE) {
        /* Lines that another processor has read come back slowly, so many are asked for at once. */
        if (!passes_caches && at + AHEAD < end)
            __builtin_prefetch(to + at + AHEAD, 1);
        __m256i *line = (void *)(to + at);
        const __m256i low = _mm256_loadu_si256((const void *)(from + at));
        const __m256i high = _mm256_loadu_si256((const void *)(from + at + sizeof low));
        if (passes_caches) {
            _mm256_stream_si256(line, low);
            _mm256_stream_si256(line + 1, high);
        } else {
            _mm256_store_si256(line, low);
            _mm256_store_si256(line + 1, high);
        }
    }
    memcpy(to + end, from + end, size - end);
}

static WITH_VECTORS void copy_through_caches(void *to, const void *from, size_t size)
{
    copy_lines(to, from, size, false);
}

static WITH_VECTORS void copy_past_caches(void *to, const void *from, size_t size)
{
    copy_lines(to, from, size, true);
    /* A release store does not order these. */
    _mm_sfence();
}

static bool takes_vectors(size_t size)
{
    return size >= PPI_LONG_COPY && __builtin_cpu_supports("avx2");
}

bool ppi_string_copy_is_slow(uintptr_t to, uintptr_t from)
{
    const uintptr_t past = (to - from) % PAGE;
    return past > 0 && past < sizeof(__m256i) && __builtin_cpu_is("amd");
}

void ppi_copy_long(void *to, const void *from, size_t size)
{
    if (takes_vectors(size))
        copy_through_caches(to, from, size);
    else
        ppi_copy(to, from, size);
}

void ppi_copy_past_caches(void *to, const void *from, size_t size)
{
    if (takes_vectors(size))
        copy_past_caches(to, from, size);
    else
        ppi_copy(to, from, size);
}
#else
bool ppi_string_copy_is_slow(uintptr_t to, uintptr_t from)
{
    (void)to, (void)from;
    return false;
}

void ppi_copy_long(void *to, const void *from, size_t size)
{
    ppi_copy(to, from, size);
}

void ppi_copy_past_caches(void *to, const void *from, size_t size)
{
    ppi_copy(to, from, size);
}
#endif
