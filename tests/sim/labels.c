/* Makes and checks the payloads of the workload's parcels. */
#include "tests/sim/labels.h"

#include "base/bytes.h"
#include "tests/sim/heap.h"
#include "tests/sim/world.h"

enum { LARGEST = 41 * PPI_KIB, STARTS = 4099 };

/* Each part is some stretch of one sequence that never repeats. */
static const uint8_t *bytes_for(const struct label *label, size_t part)
{
    static uint8_t sequence[STARTS + LARGEST];
    static uint32_t state;
    if (state == 0)
        for (size_t i = 0; i < sizeof sequence; i++)
            sequence[i] = (uint8_t)((state = state * 1664525 + 1013904223) >> 24);
    return sequence + (label->number * (MOST_CHUNKS + 1U) + part) % STARTS;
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

static pp_chunk make_part(struct label *label, size_t part, size_t size)
{
    label->total_size += size;
    return (pp_chunk){memcpy(sim_allocate(size + 1), bytes_for(label, part), size), size};
}

struct payload labels_make(struct label label, size_t chunk_count)
{
    label.total_size = 0;
    struct payload payload = {make_part(&label, 0, sizeof label + random_size()),
                              .chunk_count = chunk_count};
    for (size_t i = 0; i < chunk_count; i++)
        payload.chunks[i] = make_part(&label, 1 + i, random_size());
    memcpy((void *)payload.body.data, &label, sizeof label);
    return payload;
}

const struct label *labels_check(const pp_parcel *parcel)
{
    const struct label *label = parcel->data;
    world_check(parcel->size >= sizeof *label && (uintptr_t)label % 8 == 0);
    world_check(
        !memcmp(label + 1, bytes_for(label, 0) + sizeof *label, parcel->size - sizeof *label));
    uint64_t total_size = parcel->size;
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        const pp_chunk chunk = parcel->chunks[i];
        world_check(chunk.size == 0 || !memcmp(chunk.data, bytes_for(label, 1 + i), chunk.size));
        total_size += chunk.size;
    }
    world_check(total_size == label->total_size);
    return label;
}

void spoil_and_free(pp_chunk part)
{
    /* The compiler would drop a plain memset before a free. */
    explicit_bzero((void *)part.data, part.size);
    free((void *)part.data);
}
