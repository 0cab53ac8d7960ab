/* Manages an arrival's memory, and validates the sizes that its sender claims. */
#include "core/parcels/receive/arrival.h"

#include <stdlib.h>

#include "core/state/buffer.h"

/* Far above any max_parcel_size, and low enough that no sum of sizes overflows. */
#define SIZE_LIMIT (UINT64_C(1) << 61)

struct ppi_arrival *ppi_arrival_new(struct ppi_peer *peer, const struct ppi_action *action,
                                    const struct ppi_announcement *announced)
{
    struct ppi_arrival *arrival = ppi_pool_take(&peer->lane->pool, sizeof *arrival);
    if (!arrival)
        return NULL;
    *arrival = (struct ppi_arrival){
        .parcel = {.source = peer->rank, .action = action ? action->id : 0},
        .peer = peer,
        .action = action,
        .announced = *announced,
    };
    ppi_list_init(&arrival->stripes);
    return arrival;
}

static void give(struct ppi_pool *pool, void *block, uint64_t size)
{
    if (pool)
        ppi_pool_give(pool, block, size);
    else
        free(block);
}

void ppi_arrival_free(struct ppi_arrival *arrival, struct ppi_pool *pool)
{
    assert(!arrival->buffers);
    give(pool, arrival->packed, arrival->announced.packed_size);
    give(pool, arrival->chunks, arrival->announced.chunk_count * sizeof(pp_chunk));
    give(pool, arrival->landing, arrival->announced.landing_size);
    give(pool, arrival, sizeof *arrival);
}

bool ppi_announcement_is_valid(const struct ppi_announcement *announced)
{
    if (announced->payload_size > SIZE_LIMIT || announced->packed_size > SIZE_LIMIT ||
        announced->landing_size > SIZE_LIMIT || announced->chunk_count > PPI_MAX_CHUNKS ||
        announced->body_size > ppi_min(announced->packed_size, announced->payload_size))
        return false;
    /* The limits apply to the payload, so the memory that it needs may be only a little larger. */
    const uint64_t most_overhead =
        PPI_ALIGNMENT + announced->chunk_count * (sizeof(struct ppi_chunk_entry) + PPI_CACHE_LINE);
    if (announced->packed_size + announced->landing_size > announced->payload_size + most_overhead)
        return false;
    if ((announced->offer != 0) != (announced->packed_address != 0 || announced->landing_size > 0))
        return false;
    if (announced->chunk_count == 0)
        return announced->packed_size == announced->body_size && announced->landing_size == 0;
    return ppi_copies_offset(announced) <= announced->packed_size;
}

const struct ppi_chunk_entry *ppi_arrival_entries(const struct ppi_arrival *arrival)
{
    return (const void *)(arrival->packed + ppi_entries_offset(&arrival->announced));
}

/* Returns the room that a chunk takes: in the landing buffer if the chunk is borrowed, and
 * otherwise in the packed payload. */
static uint64_t room_for(const struct ppi_chunk_entry *entry)
{
    return ppi_round_up(entry->size, entry->address ? PPI_CACHE_LINE : PPI_ALIGNMENT);
}

pp_status ppi_arrival_unpack(struct ppi_arrival *arrival)
{
    const struct ppi_announcement *announced = &arrival->announced;
    arrival->parcel.data = arrival->packed;
    arrival->parcel.size = announced->body_size;
    if (announced->chunk_count == 0)
        return PP_OK;

    arrival->chunks =
        ppi_pool_take(&arrival->peer->lane->pool, announced->chunk_count * sizeof(pp_chunk));
    if (!arrival->chunks)
        return PP_ERR_MEMORY;
    const struct ppi_chunk_entry *entries = ppi_arrival_entries(arrival);
    uint64_t in_packed = announced->packed_size - ppi_copies_offset(announced);
    uint64_t in_landing = announced->landing_size;
    uint64_t in_payload = announced->payload_size - announced->body_size;
    for (size_t i = 0; i < announced->chunk_count; i++) {
        uint64_t *room = entries[i].address ? &in_landing : &in_packed;
        /* The last chunk of a packed payload has no padding. */
        const bool ends_packed = !entries[i].address && i + 1 == announced->chunk_count;
        const uint64_t taken = ends_packed ? entries[i].size : room_for(&entries[i]);
        if (entries[i].size > in_payload || taken > *room)
            return PP_ERR_PROVIDER;
        in_payload -= entries[i].size;
        *room -= taken;
        arrival->chunks[i] = (pp_chunk){NULL, entries[i].size};
    }
    if (in_payload != 0)
        return PP_ERR_PROVIDER;
    arrival->parcel.chunks = arrival->chunks;
    arrival->parcel.chunk_count = announced->chunk_count;
    return PP_OK;
}

void ppi_arrival_place(struct ppi_arrival *arrival)
{
    uint64_t in_packed = ppi_copies_offset(&arrival->announced), in_landing = 0;
    for (size_t i = 0; i < arrival->parcel.chunk_count; i++) {
        const struct ppi_chunk_entry *entry = &ppi_arrival_entries(arrival)[i];
        bool lands = entry->address && entry->size > 0;
        arrival->chunks[i].data =
            lands ? arrival->landing + in_landing : arrival->packed + in_packed;
        *(lands ? &in_landing : &in_packed) += room_for(entry);
    }
}

/* Copies to the placed chunks. `bytes` holds the packed payload from offset `start` to `end`. */
static void scatter(struct ppi_arrival *arrival, const uint8_t *bytes, uint64_t start, uint64_t end)
{
    for (; arrival->filling < arrival->parcel.chunk_count; arrival->filling++) {
        const struct ppi_chunk_entry *entry = &ppi_arrival_entries(arrival)[arrival->filling];
        if (entry->address)
            continue;
        uint64_t offset = arrival->filling_offset;
        uint64_t from = ppi_max(start, offset), to = ppi_min(end, offset + entry->size);
        if (from < to)
            ppi_buffer_write(ppi_buffer_of(arrival->chunks[arrival->filling].data, entry->size),
                             from - offset, bytes + (from - start), to - from);
        if (to < offset + entry->size)
            return;
        arrival->filling_offset += room_for(entry);
    }
}

bool ppi_arrival_take_places(struct ppi_arrival *arrival)
{
    for (size_t i = 0; i < arrival->parcel.chunk_count; i++) {
        pp_chunk *chunk = &arrival->chunks[i];
        chunk->size = ppi_arrival_entries(arrival)[i].size;
        if (!chunk->data && chunk->size > 0)
            return false;
    }
    arrival->filling_offset = ppi_copies_offset(&arrival->announced);
    scatter(arrival, arrival->packed, 0, arrival->packed_filled);
    return true;
}

void ppi_arrival_fill(struct ppi_arrival *arrival, const uint8_t *bytes, size_t size)
{
    assert(size <= arrival->announced.packed_size - arrival->packed_filled);
    if (arrival->is_placed && arrival->parcel.status == PP_OK)
        scatter(arrival, bytes, arrival->packed_filled, arrival->packed_filled + size);
    else
        ppi_buffer_write(ppi_buffer_of(arrival->packed, arrival->announced.packed_size),
                         arrival->packed_filled, bytes, size);
    arrival->packed_filled += size;
}
