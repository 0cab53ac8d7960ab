/* Pulls are answered in order, and frames arrive exactly once. So the bytes carry no address, and a
 * broken link needs nothing to be asked for again. */
#include "core/parcels/receive/pull.h"

#include "core/link/control_bytes.h"
#include "core/link/peer_loss.h"
#include "core/parcels/receive/budget.h"
#include "core/state/buffer.h"

enum { PULLS_A_WINDOW = 4, MOST_PARTS = 4096 };

struct pull {
    struct ppi_list node;
    struct ppi_arrival *arrival; /* NULL once it is abandoned. */
    size_t chunk;                /* The chunk that the next bytes belong to. */
    uint64_t offset, left;
};

/* The size is 0 for a chunk that came in the packed payload. */
static uint64_t borrowed_size(const struct ppi_arrival *arrival, size_t chunk)
{
    const struct ppi_chunk_entry *entry = &ppi_arrival_entries(arrival)[chunk];
    return entry->address ? entry->size : 0;
}

static bool is_short(const struct ppi_arrival *arrival, size_t part)
{
    return borrowed_size(arrival, part - 1) <
           ppi_min(PPI_SHORT_PART, arrival->peer->rendezvous_threshold);
}

bool ppi_pull_suits(const struct ppi_arrival *arrival)
{
    return arrival->next_part > 0 && arrival->next_offset == 0 &&
           arrival->announced.chunk_count > 1 && is_short(arrival, arrival->next_part) &&
           ppi_peer_suits_pulls(arrival->peer);
}

bool ppi_pull_begin(struct ppi_arrival *arrival)
{
    struct ppi_peer *peer = arrival->peer;
    const uint64_t window = ppi_control_bytes_window(peer);
    if (peer->pulls.bytes >= window)
        return false;
    struct pull *pull = ppi_pool_take(&peer->lane->pool, sizeof *pull);
    if (!pull) {
        ppi_peer_lose_for_memory(peer);
        return false;
    }
    const size_t first = arrival->next_part, end = ppi_min(arrival->end_part, first + MOST_PARTS);
    *pull = (struct pull){.arrival = arrival, .chunk = first - 1};
    while (arrival->next_part < end && pull->left < window / PULLS_A_WINDOW &&
           is_short(arrival, arrival->next_part))
        pull->left += borrowed_size(arrival, arrival->next_part++ - 1);
    ppi_list_append(&peer->pulls.all, &pull->node);
    peer->pulls.bytes += pull->left;
    arrival->pull_count++;
    const struct ppi_control control = {.kind = PPI_CONTROL_PULL,
                                        .offer = arrival->announced.offer,
                                        .part_count = (uint32_t)(arrival->next_part - first),
                                        .part = (uint32_t)first};
    ppi_outbox_add_control(peer, &control);
    return true;
}

void ppi_pulls_abandon(struct ppi_arrival *arrival)
{
    PPI_EACH (struct pull, pull, &arrival->peer->pulls.all)
        if (pull->arrival == arrival)
            pull->arrival = NULL;
    arrival->pull_count = 0;
}

void ppi_pulls_free(struct ppi_peer *peer)
{
    for (struct pull *pull; (pull = ppi_list_pop(&peer->pulls.all));)
        ppi_pool_give(&peer->lane->pool, pull, sizeof *pull);
}

/* Returns false unless the bytes lie within one chunk. */
static bool store(struct pull *pull, const uint8_t *bytes, size_t size)
{
    struct ppi_arrival *arrival = pull->arrival;
    for (; pull->offset == borrowed_size(arrival, pull->chunk); pull->chunk++)
        pull->offset = 0;
    const struct ppi_buffer chunk =
        ppi_buffer_of(arrival->chunks[pull->chunk].data, borrowed_size(arrival, pull->chunk));
    if (size > chunk.size - pull->offset)
        return false;
    ppi_buffer_write(chunk, pull->offset, bytes, size);
    pull->offset += size;
    ppi_count(arrival->peer->lane, PPI_RMA_BYTES, size);
    ppi_budget_note_progress(arrival);
    return true;
}

size_t ppi_pull_take_bytes(struct ppi_peer *peer, const uint8_t *bytes, size_t left)
{
    struct ppi_control_bytes message;
    const size_t size = ppi_control_bytes_read(bytes, left, &message);
    struct pull *pull = ppi_list_first(&peer->pulls.all);
    if (size == 0 || !pull || message.size == 0 || message.size > pull->left ||
        (pull->arrival && !store(pull, bytes + sizeof message, message.size)))
        return 0;
    if (ppi_frame_link(peer))
        ppi_count_on_rail(ppi_frame_link(peer)->rail, message.size);
    peer->pulls.bytes -= message.size;
    pull->left -= message.size;
    if (pull->left > 0)
        return size;
    if (pull->arrival)
        pull->arrival->pull_count--;
    ppi_pool_give(&peer->lane->pool, ppi_list_pop(&peer->pulls.all), sizeof *pull);
    ppi_peer_schedule(peer);
    return size;
}
