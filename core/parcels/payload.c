/* Decides which chunks are copied into a head, and walks its bytes. */
#include "core/parcels/payload.h"

#include "base/long_copy.h"

static const uint8_t zeros[PPI_ALIGNMENT];

static size_t padding_after(size_t size)
{
    return ppi_round_up(size, PPI_ALIGNMENT) - size;
}

/* Whether a head with copies of all chunks would reach the threshold. It would then be fetched, and
 * the chunks copied twice more than if they were borrowed. */
static bool is_large(const struct ppi_outgoing *parcel, uint64_t rendezvous_threshold)
{
    uint64_t size = ppi_round_up(parcel->body_size, PPI_ALIGNMENT);
    for (size_t i = 0; i < parcel->chunk_count && size < rendezvous_threshold; i++)
        size +=
            sizeof(struct ppi_chunk_entry) + ppi_round_up(parcel->chunks[i].size, PPI_ALIGNMENT);
    return size >= rendezvous_threshold;
}

void ppi_head_init(struct ppi_head *head, const struct ppi_outgoing *parcel,
                   uint64_t rendezvous_threshold)
{
    /* A transfer for each tiny chunk would cost far more than copying them. */
    const uint64_t least_borrowed = ppi_min(rendezvous_threshold, PPI_FRAME_SIZE);
    /* One field at a time, or the compiler clears it all first, and slowly. */
    head->parcel = parcel;
    head->borrow_from = is_large(parcel, rendezvous_threshold) ? least_borrowed : UINT64_MAX;
    head->span = parcel->body;
    head->span_size = parcel->body_size;
    head->padding = parcel->chunk_count ? padding_after(parcel->body_size) : 0;
    head->entries_read = head->chunks_read = 0;

    uint64_t landing_size = 0;
    head->left = head->span_size + head->padding + parcel->chunk_count * sizeof head->entry;
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        size_t size = parcel->chunks[i].size;
        if (size >= head->borrow_from)
            landing_size += ppi_round_up(size, PPI_CACHE_LINE);
        else
            head->left += size + (i + 1 < parcel->chunk_count ? padding_after(size) : 0);
    }
    head->announcement = (struct ppi_announcement){
        .payload_size = parcel->payload_size,
        .body_size = parcel->body_size,
        .head_size = head->left,
        .landing_size = landing_size,
        .call = parcel->call,
        .chunk_count = (uint32_t)parcel->chunk_count,
    };
}

static void next_span(struct ppi_head *head)
{
    const struct ppi_outgoing *parcel = head->parcel;
    if (head->padding > 0) {
        head->span = zeros;
        head->span_size = head->padding;
        head->padding = 0;
    } else if (head->entries_read < parcel->chunk_count) {
        const pp_chunk *chunk = &parcel->chunks[head->entries_read++];
        bool is_borrowed = chunk->size >= head->borrow_from;
        head->entry =
            (struct ppi_chunk_entry){chunk->size, is_borrowed ? (uintptr_t)chunk->data : 0};
        head->span = (const uint8_t *)&head->entry;
        head->span_size = sizeof head->entry;
    } else {
        const pp_chunk *chunk = &parcel->chunks[head->chunks_read++];
        head->span = chunk->data;
        head->span_size = chunk->size >= head->borrow_from ? 0 : chunk->size;
        head->padding = padding_after(head->span_size);
    }
}

size_t ppi_head_peek(struct ppi_head *head)
{
    while (head->span_size == 0 && head->left > 0)
        next_span(head);
    return head->span_size;
}

void ppi_head_skip(struct ppi_head *head, size_t size)
{
    head->span += size;
    head->span_size -= size;
    head->left -= size;
}

void ppi_head_read(struct ppi_head *head, void *to, size_t size)
{
    for (size_t done = 0, part; done < size; done += part) {
        part = ppi_min(ppi_head_peek(head), size - done);
        ppi_copy_long((uint8_t *)to + done, head->span, part);
        ppi_head_skip(head, part);
    }
}
