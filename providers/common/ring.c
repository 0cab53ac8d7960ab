/* Long copies into a ring that another processor reads.
 *
 * Ordinary stores take each line back from the reader's cache. That is the fastest way where the
 * two share a cache, and takes three times as long as going through memory where they do not. */
#include "providers/common/ring.h"

#include "base/long_copy.h"
#include "system/clock.h"

/* The reader then has to fetch the bytes from memory. */
#define MARGIN 1.3

static void copy(const struct ppi_ring *ring, void *to, const void *from, size_t size)
{
    if (ppi_tuner_uses_alternative(&ring->stores))
        ppi_copy_past_caches(to, from, size);
    else
        ppi_copy_long(to, from, size);
}

static uint64_t time_copy(const struct ppi_ring *ring, void *to, const void *from, size_t size)
{
    const uint64_t start = ppi_clock_now();
    copy(ring, to, from, size);
    /* Or the stores that are still queued would cost nothing. */
    __sync_synchronize();
    return ppi_clock_now() - start;
}

void ppi_ring_stream(struct ppi_ring *ring, void *to, const void *from, size_t size)
{
    uint64_t time = 0;
    if (ppi_tuner_is_timing(&ring->stores))
        time = time_copy(ring, to, from, size);
    else
        copy(ring, to, from, size);
    ppi_tuner_record(&ring->stores, size, time, MARGIN);
}
