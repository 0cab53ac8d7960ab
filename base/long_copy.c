/* Copies with AVX2 where the processor has it, and with memcpy elsewhere. */
#include "base/long_copy.h"

enum { PAGE = 4 * PPI_KIB, PREFETCH_DISTANCE = PPI_KIB };

#ifdef __x86_64__
#include <immintrin.h>

#define WITH_VECTORS __attribute__((target("avx2,prfchw")))

/* The loop stores whole cache lines, because a store to part of a line must read the line first. */
static inline __attribute__((always_inline)) WITH_VECTORS void
copy_lines(uint8_t *to, const uint8_t *from, size_t size, bool is_non_temporal)
{
    const size_t start = -(uintptr_t)to % PPI_CACHE_LINE;
    const size_t end = size - (size - start) % PPI_CACHE_LINE;
    if (end < size)
        __builtin_prefetch(to + end, 1);
    memcpy(to, from, start);
    for (size_t at = start; at < end; at += PPI_CACHE_LINE) {
        /* Lines that another processor has read come back slowly, so prefetch many at once. */
        if (!is_non_temporal && at + PREFETCH_DISTANCE < end)
            __builtin_prefetch(to + at + PREFETCH_DISTANCE, 1);
        __m256i *line = (void *)(to + at);
        const __m256i low = _mm256_loadu_si256((const void *)(from + at));
        const __m256i high = _mm256_loadu_si256((const void *)(from + at + sizeof low));
        if (is_non_temporal) {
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
    /* Non-temporal stores are weakly ordered, so a later release store alone would not order
     * them. */
    _mm_sfence();
}

static bool takes_vectors(size_t size)
{
    return size >= PPI_LONG_COPY && __builtin_cpu_supports("avx2");
}

#define IS_AMD __builtin_cpu_is("amd")
#else
#define IS_AMD false
#define takes_vectors(size) false
#define copy_through_caches ppi_copy
#define copy_past_caches ppi_copy
#endif

bool ppi_string_copy_is_slow(uintptr_t to, uintptr_t from)
{
    const uintptr_t past = (to - from) % PAGE;
    return past > 0 && past < 32 && IS_AMD;
}

void ppi_copy_with_vectors(void *to, const void *from, size_t size)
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
