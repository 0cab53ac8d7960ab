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

void ppi_ring_stream(struct ppi_ring *ring, void *to, const void *from, size_t size)
{
    const bool is_timing = ppi_tuner_is_timing(&ring->store_tuner);
    const uint64_t start = is_timing ? ppi_clock_now() : 0;
    if (ppi_tuner_uses_alternative(&ring->store_tuner))
        ppi_copy_past_caches(to, from, size);
    else
        ppi_copy_long(to, from, size);
    /* Without this fence, the stores that are still queued would seem to cost nothing. */
    if (is_timing)
        __sync_synchronize();
    ppi_tuner_record(&ring->store_tuner, size, is_timing ? ppi_clock_now() - start : 0, MARGIN);
}
