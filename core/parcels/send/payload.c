/* Decides which chunks are copied into a packed payload, and iterates over its bytes. */
#include "core/parcels/send/payload.h"

#include "core/state/buffer.h"

/* MOST_MEDIUM bounds the memory that the copies of short chunks take for one parcel. */
enum { LEAST_PULLED = 512, MOST_MEDIUM = 16 * PPI_MIB };

static const uint8_t zeros[PPI_ALIGNMENT];

static size_t padding_after(size_t size)
{
    return ppi_round_up(size, PPI_ALIGNMENT) - size;
}

/* Whether a packed payload with copies of all chunks would reach the threshold. That payload would
 * be fetched, and its chunks would be copied twice more than if they were borrowed. */
static bool is_large(const struct ppi_outgoing *parcel, uint64_t rendezvous_threshold)
{
    uint64_t size = ppi_round_up(parcel->body_size, PPI_ALIGNMENT);
    for (size_t i = 0; i < parcel->chunk_count && size < rendezvous_threshold; i++)
        size +=
            sizeof(struct ppi_chunk_entry) + ppi_round_up(parcel->chunks[i].size, PPI_ALIGNMENT);
    return size >= rendezvous_threshold;
}

/* Returns the size from which the chunks of a large parcel are borrowed. */
static uint64_t least_borrowed(const struct ppi_outgoing *parcel, uint64_t rendezvous_threshold,
                               enum ppi_packing packing)
{
    if (packing == PPI_PACKS_LEAST && rendezvous_threshold > PPI_FRAME_SIZE)
        return LEAST_PULLED;
    /* A transfer for each tiny chunk would cost far more than copying them. */
    const uint64_t tiny_end = ppi_min(rendezvous_threshold, PPI_FRAME_SIZE);
    const uint64_t medium_end = ppi_min(rendezvous_threshold, PPI_SHORT_PART);
    uint64_t count = 0, total = 0;
    for (size_t i = 0; packing == PPI_PACKS_SHORT && i < parcel->chunk_count; i++) {
        const size_t size = parcel->chunks[i].size;
        if (size >= tiny_end && size < medium_end) {
            count++;
            total += size;
        }
    }
    return count > 1 && total <= MOST_MEDIUM ? medium_end : tiny_end;
}

void ppi_packer_init(struct ppi_packer *packer, const struct ppi_outgoing *parcel,
                     uint64_t rendezvous_threshold, enum ppi_packing packing)
{
    /* The fields are set one at a time, or the compiler first clears the whole struct, which is
     * slow. */
    packer->parcel = parcel;
    packer->borrow_from = is_large(parcel, rendezvous_threshold)
                              ? least_borrowed(parcel, rendezvous_threshold, packing)
                              : UINT64_MAX;
    packer->span = parcel->body;
    packer->span_size = parcel->body_size;
    packer->padding = parcel->chunk_count ? padding_after(parcel->body_size) : 0;
    packer->entries_read = packer->chunks_read = 0;

    uint64_t landing_size = 0;
    packer->left = packer->span_size + packer->padding + parcel->chunk_count * sizeof packer->entry;
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        size_t size = parcel->chunks[i].size;
        if (size >= packer->borrow_from)
            landing_size += ppi_round_up(size, PPI_CACHE_LINE);
        else
            packer->left += size + (i + 1 < parcel->chunk_count ? padding_after(size) : 0);
    }
    packer->announcement = (struct ppi_announcement){
        .payload_size = parcel->payload_size,
        .body_size = parcel->body_size,
        .packed_size = packer->left,
        .landing_size = landing_size,
        .call = parcel->call,
        .chunk_count = (uint32_t)parcel->chunk_count,
    };
}

static void next_span(struct ppi_packer *packer)
{
    const struct ppi_outgoing *parcel = packer->parcel;
    if (packer->padding > 0) {
        packer->span = zeros;
        packer->span_size = packer->padding;
        packer->padding = 0;
    } else if (packer->entries_read < parcel->chunk_count) {
        const pp_chunk *chunk = &parcel->chunks[packer->entries_read++];
        bool is_borrowed = chunk->size >= packer->borrow_from;
        packer->entry =
            (struct ppi_chunk_entry){chunk->size, is_borrowed ? (uintptr_t)chunk->data : 0};
        packer->span = (const uint8_t *)&packer->entry;
        packer->span_size = sizeof packer->entry;
    } else {
        const pp_chunk *chunk = &parcel->chunks[packer->chunks_read++];
        packer->span = chunk->data;
        packer->span_size = chunk->size >= packer->borrow_from ? 0 : chunk->size;
        packer->padding = padding_after(packer->span_size);
    }
}

size_t ppi_packer_peek(struct ppi_packer *packer)
{
    while (packer->span_size == 0 && packer->left > 0)
        next_span(packer);
    return packer->span_size;
}

void ppi_packer_skip(struct ppi_packer *packer, size_t size)
{
    assert(size <= packer->span_size && size <= packer->left);
    packer->span += size;
    packer->span_size -= size;
    packer->left -= size;
}

void ppi_packer_read(struct ppi_packer *packer, void *to, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = ppi_min(ppi_packer_peek(packer), size - done);
        ppi_buffer_read(ppi_buffer_of(packer->span, part), 0, (uint8_t *)to + done, part);
        ppi_packer_skip(packer, part);
    }
}
