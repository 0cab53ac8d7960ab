/* Long copies into a ring that another processor reads.
 *
 * Ordinary stores take each line back from the reader's cache. They are fastest where the two
 * processors share a cache. Elsewhere they take three times as long as non-temporal stores, which
 * go through memory. */
#include "providers/common/ring.h"

#include "base/long_copy.h"
#include "system/clock.h"

/* Non-temporal stores must win by this factor, because the reader then has to load from memory. */
#define MARGIN 1.3

static void copy_as_tuned(const struct ppi_ring *ring, void *to, const void *from, size_t size)
{
    if (ppi_tuner_uses_alternative(&ring->store_tuner))
        ppi_copy_past_caches(to, from, size);
    else
        ppi_copy_long(to, from, size);
}

static uint64_t time_copy(const struct ppi_ring *ring, void *to, const void *from, size_t size)
{
    const uint64_t start = ppi_clock_now();
    copy_as_tuned(ring, to, from, size);
    /* Without this fence, the stores that are still queued would seem to cost nothing. */
    __sync_synchronize();
    return ppi_clock_now() - start;
}

void ppi_ring_stream(struct ppi_ring *ring, void *to, const void *from, size_t size)
{
    uint64_t time = 0;
    if (ppi_tuner_is_timing(&ring->store_tuner))
        time = time_copy(ring, to, from, size);
    else
        copy_as_tuned(ring, to, from, size);
    ppi_tuner_record(&ring->store_tuner, size, time, MARGIN);
}
