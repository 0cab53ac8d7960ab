/* Makes and checks the payloads of the workload's parcels. */
#include "tests/sim/payloads.h"

#include "base/bytes.h"
#include "tests/sim/heap.h"
#include "tests/sim/world.h"

enum { LARGEST = 41 * PPI_KIB, STARTS = 4099 };

/* Each part of a payload is a substring of one pseudorandom sequence. */
static const uint8_t *bytes_for(const struct payload_header *header, size_t part)
{
    static uint8_t sequence[STARTS + LARGEST];
    static uint32_t state;
    if (state == 0)
        for (size_t i = 0; i < sizeof sequence; i++)
            sequence[i] = (uint8_t)((state = state * 1664525 + 1013904223) >> 24);
    return sequence + (header->number * (MAX_CHUNKS + 1U) + part) % STARTS;
}

static size_t random_size(void)
{
    uint64_t kind = world_random(20);
    return kind < 8    ? 8
           : kind < 13 ? world_random(200)
           : kind < 16 ? 3950 + world_random(200)
           : kind < 18 ? world_random(16 * PPI_KIB)
                       : world_random(40 * PPI_KIB);
}

static pp_chunk make_part(struct payload_header *header, size_t part, size_t size)
{
    header->total_size += size;
    return (pp_chunk){memcpy(sim_allocate(size + 1), bytes_for(header, part), size), size};
}

struct payload payloads_make(struct payload_header header, size_t chunk_count)
{
    header.total_size = 0;
    struct payload payload = {make_part(&header, 0, sizeof header + random_size()),
                              .chunk_count = chunk_count};
    for (size_t i = 0; i < chunk_count; i++)
        payload.chunks[i] = make_part(&header, 1 + i, random_size());
    memcpy((void *)payload.body.data, &header, sizeof header);
    return payload;
}

const struct payload_header *payloads_check(const pp_parcel *parcel)
{
    const struct payload_header *header = parcel->data;
    world_check(parcel->size >= sizeof *header && (uintptr_t)header % 8 == 0);
    world_check(
        !memcmp(header + 1, bytes_for(header, 0) + sizeof *header, parcel->size - sizeof *header));
    uint64_t total_size = parcel->size;
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        const pp_chunk chunk = parcel->chunks[i];
        world_check(chunk.size == 0 || !memcmp(chunk.data, bytes_for(header, 1 + i), chunk.size));
        total_size += chunk.size;
    }
    world_check(total_size == header->total_size);
    return header;
}

void poison_and_free(pp_chunk part)
{
    /* The compiler would drop a plain memset before a free. */
    explicit_bzero((void *)part.data, part.size);
    free((void *)part.data);
}
