/* Copies into a ring with non-temporal stores, where the processor has them. */
#include "providers/ring.h"

#ifdef __SSE2__
#include <emmintrin.h>

void ppi_ring_stream(void *to, const void *from, size_t size)
{
    /* Whole lines only: part of one would have to be read from memory first. */
    uint8_t *out = to;
    const uint8_t *in = from;
    size_t start = ppi_min(size, -(uintptr_t)to % PPI_CACHE_LINE);
    size_t end = size - (size - start) % PPI_CACHE_LINE;
    memcpy(out, in, start);
    memcpy(out + end, in + end, size - end);
    for (size_t at = start; at < end; at += sizeof(__m128i))
        _mm_stream_si128((void *)(out + at), _mm_loadu_si128((const void *)(in + at)));
    /* A release store does not order these. */
    _mm_sfence();
}
#else
void ppi_ring_stream(void *to, const void *from, size_t size)
{
    memcpy(to, from, size);
}
#endif
