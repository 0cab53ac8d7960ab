/* Validates every length and index in a frame's records. A parcel is handled in place if nothing is
 * ahead of it, and is otherwise added to the inbox. */
#include "core/parcels/receive/reader.h"

#include "core/link/peer_loss.h"
#include "core/link/records.h"
#include "core/parcels/receive/deliver.h"
#include "core/parcels/receive/inbox.h"
#include "core/parcels/receive/shortcut.h"

/* The unread rest of a frame. The functions that take a reader return false if the frame is
 * malformed. */
struct reader {
    const uint8_t *at, *end;
};

static size_t left(const struct reader *reader)
{
    return (size_t)(reader->end - reader->at);
}

static bool read_into(struct reader *reader, void *to, size_t size)
{
    if (left(reader) < size)
        return false;
    memcpy(to, reader->at, size);
    reader->at += size;
    return true;
}

/* The padding may be missing at the end of a frame. */
static void skip_padded(struct reader *reader, size_t size)
{
    reader->at += ppi_min(ppi_round_up(size, PPI_ALIGNMENT), left(reader));
}

static bool read_run(struct ppi_peer *peer, const struct ppi_action *action,
                     struct ppi_record record, struct reader *reader)
{
    size_t size = record.count * ppi_stride(record.size);
    /* Only a request may be longer than the shortest frame. Nothing keeps one. */
    if ((size > PPI_MAX_SMALL && (action->id != PPI_REQUEST || record.count > 1)) ||
        size - ppi_stride(record.size) + record.size > left(reader))
        return false;
    if (PPI_LIKELY(ppi_inbox_lets_through(peer, action)))
        ppi_deliver_run(peer, action, record, reader->at);
    else if (!ppi_inbox_add_run(peer, action, record, reader->at))
        ppi_peer_lose_for_memory(peer);
    skip_padded(reader, size);
    return true;
}

static bool read_call(struct ppi_peer *peer, struct ppi_record record, struct reader *reader)
{
    const struct ppi_actions *actions = &peer->lane->job->actions;
    uint32_t number = record.action - PPI_WITH_CALL;
    size_t size = sizeof(pp_call_id) + ppi_stride(record.size);
    if (number >= actions->numbered || record.count != 1 || size > PPI_MAX_SMALL ||
        sizeof(pp_call_id) + record.size > left(reader))
        return false;
    const struct ppi_action *action = actions->by_number[number];
    if (PPI_UNLIKELY(!ppi_inbox_is_clear(&peer->inbox)) && action->for_call)
        action = action->for_call(peer, *(const pp_call_id *)(const void *)reader->at);
    if (PPI_LIKELY(ppi_inbox_lets_call_through(peer, action)))
        ppi_deliver_call(peer, action, record.size, reader->at);
    else if (!ppi_inbox_add_run(peer, action, record, reader->at))
        ppi_peer_lose_for_memory(peer);
    skip_padded(reader, size);
    return true;
}

static void read_eager(struct ppi_peer *peer, struct reader *reader)
{
    if (peer->inbox.assembling)
        skip_padded(reader, ppi_inbox_take_piece(peer, reader->at, left(reader)));
    if (!peer->inbox.assembling)
        ppi_inbox_advance(peer);
}

static PPI_OUT_OF_LINE bool
read_announcement(struct ppi_peer *peer, const struct ppi_action *action, struct reader *reader)
{
    struct ppi_announcement announced;
    if (!read_into(reader, &announced, sizeof announced) || !ppi_announcement_is_valid(&announced))
        return false;
    /* Only a rendezvous can be refused, and an eager payload gets all its memory at once. */
    if (peer->connection && !announced.packed_address &&
        announced.packed_size / 2 > ppi_max(peer->lane->job->settings.max_parcel_size, PPI_MIB))
        return false;
    if (action->for_call)
        action = action->for_call(peer, announced.call);
    void *context = NULL;
    if (announced.packed_size <= left(reader) &&
        ppi_shortcut_take(peer, action, &announced, reader->at, &context))
        skip_padded(reader, announced.packed_size);
    else if (ppi_inbox_add_announced(peer, action, &announced, context))
        read_eager(peer, reader);
    else
        ppi_peer_lose_for_memory(peer);
    return true;
}

static bool read_record(struct ppi_peer *peer, struct ppi_record record, struct reader *reader)
{
    const struct ppi_actions *actions = &peer->lane->job->actions;
    if (record.action >= actions->numbered)
        return read_call(peer, record, reader);
    const struct ppi_action *action = actions->by_number[record.action];
    return record.count ? read_run(peer, action, record, reader)
                        : read_announcement(peer, action, reader);
}

static bool read_parcels(struct ppi_peer *peer, struct reader *reader)
{
    if (peer->inbox.assembling)
        return false;
    /* The bypass is renewed however many parcels wait, so it must carry none that may wait. */
    const bool uses_bypass = ppi_credits_next_uses_bypass(&peer->credits);
    while (left(reader) > 0 && !ppi_peer_is_lost(peer)) {
        struct ppi_record record;
        if (!read_into(reader, &record, sizeof record) ||
            (PPI_UNLIKELY(uses_bypass) && !ppi_is_express(record)) ||
            !read_record(peer, record, reader))
            return false;
    }
    return true;
}

static PPI_OUT_OF_LINE bool read_piece(struct ppi_peer *peer, struct reader *reader)
{
    if (!peer->inbox.assembling)
        return false;
    read_eager(peer, reader);
    return left(reader) == 0;
}

bool ppi_read_parcel_frame(struct ppi_peer *peer, enum ppi_frame_kind kind, const uint8_t *bytes,
                           size_t size)
{
    struct reader reader = {bytes, bytes + size};
    const bool is_valid =
        kind == PPI_FRAME_PARCELS ? read_parcels(peer, &reader) : read_piece(peer, &reader);
    /* The credits return only now, or a handler's reply would carry credits that the rest of the
     * frame still needs. */
    ppi_credits_consume(&peer->credits, ppi_cost(sizeof(struct ppi_header) + size));
    if (PPI_UNLIKELY(ppi_credits_held(&peer->credits) > 0))
        ppi_inbox_update_bypass(peer);
    return is_valid;
}
