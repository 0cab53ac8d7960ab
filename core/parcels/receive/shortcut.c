/* Asks the placer, copies the chunks out of the frame, and runs the handler. An action that places
 * only offers gets its chunks in the frame. */
#include "core/parcels/receive/shortcut.h"

#include "core/parcels/receive/deliver.h"
#include "core/parcels/receive/inbox.h"
#include "core/state/buffer.h"

enum { MOST_CHUNKS = 8 };

/* A traced parcel, a call, and a large body that may be kept all need an arrival. */
static bool is_plain(const struct ppi_peer *peer, const struct ppi_announcement *announced)
{
    return announced->chunk_count > 0 && announced->chunk_count <= MOST_CHUNKS &&
           announced->body_size <= PPI_MAX_SMALL && !announced->offer && !announced->call &&
           !peer->lane->trace;
}

/* Locates the chunks in the packed payload. Returns false unless their sizes match the announcement
 * exactly. */
static bool find_chunks(const struct ppi_announcement *announced, const uint8_t *packed,
                        pp_chunk *found)
{
    const struct ppi_chunk_entry *entries = (const void *)(packed + ppi_entries_offset(announced));
    uint64_t end = ppi_copies_offset(announced), payload_size = announced->body_size;
    for (size_t i = 0; i < announced->chunk_count; i++) {
        const struct ppi_chunk_entry entry = entries[i];
        const uint64_t start = ppi_round_up(end, PPI_ALIGNMENT);
        end = start + entry.size;
        if (entry.address || entry.size > announced->packed_size || end > announced->packed_size)
            return false;
        found[i] = (pp_chunk){packed + start, entry.size};
        payload_size += entry.size;
    }
    return end == announced->packed_size && payload_size == announced->payload_size;
}

static pp_status fill_places(pp_chunk *places, const pp_chunk *found, size_t count)
{
    pp_status status = PP_OK;
    for (size_t i = 0; i < count; i++) {
        places[i].size = found[i].size;
        if (!places[i].data && places[i].size > 0)
            status = PP_ERR_ARGUMENT;
    }
    for (size_t i = 0; i < count && status == PP_OK; i++)
        ppi_buffer_write(ppi_buffer_of(places[i].data, places[i].size), 0, found[i].data,
                         found[i].size);
    return status;
}

bool ppi_shortcut_take(struct ppi_peer *peer, const struct ppi_action *action,
                       const struct ppi_announcement *announced, const uint8_t *packed,
                       void **context)
{
    const pp_placer placer = action->placer;
    pp_chunk found[MOST_CHUNKS], places[MOST_CHUNKS];
    if (!placer || !is_plain(peer, announced) || !ppi_inbox_lets_through(peer, action) ||
        !find_chunks(announced, packed, found))
        return false;

    pp_port *lane = peer->lane;
    const size_t count = announced->chunk_count;
    pp_parcel parcel = {PP_OK, peer->rank, action->id, packed, announced->body_size,
                        found, count,      NULL};
    if (action->places_only_offers) {
        ppi_deliver_parcel(peer, action, &parcel, 0);
        ppi_count_handled(peer, action, 1);
        return true;
    }
    for (size_t i = 0; i < count; i++)
        places[i] = (pp_chunk){NULL, found[i].size};
    parcel.chunks = places;
    const pp_status answer = ppi_ask_placer(lane, action, placer, &parcel, places);
    if (answer == PP_AGAIN) {
        *context = parcel.context;
        return false;
    }
    if (answer == PP_OK) {
        parcel.status = fill_places(places, found, count);
        ppi_deliver_parcel(peer, action, &parcel, 0);
    }
    ppi_count_handled(peer, action, 1);
    return true;
}
