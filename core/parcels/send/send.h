/* The steps of pp_send and pp_post, which calls and collectives use too. */
#pragma once

#include "core/link/burst.h"
#include "core/link/routes/link_setup.h"
#include "core/link/throttle.h"
#include "core/parcels/send/submit.h"

/* Whether a pp_post from outside a callback would be accepted. */
bool ppi_has_room_to_post(const struct ppi_peer *peer);
/* Whether a pp_post_reply from outside a callback would be accepted. */
bool ppi_has_room_to_reply(const struct ppi_peer *peer);

/* Both functions complete the description of a parcel, and begin an error message with `caller`.
 * ppi_send_measure checks only the buffers and their size. ppi_send_prepare checks every argument,
 * and finds the peer. */
pp_status ppi_send_measure(struct ppi_outgoing *parcel, uint64_t limit, const char *caller);
pp_status ppi_send_prepare(pp_port *lane, int rank, struct ppi_outgoing *parcel, const char *caller,
                           struct ppi_peer **peer);

/* The two halves of pp_send. ppi_send_begin never blocks, and has sent nothing if it fails.
 * ppi_send_end blocks if the sender has to wait. `result` starts as zeros, and is used if the body
 * is borrowed. */
pp_status ppi_send_begin(struct ppi_peer *peer, struct ppi_outgoing *parcel,
                         struct ppi_result *result);
pp_status ppi_send_end(struct ppi_peer *peer, const struct ppi_outgoing *parcel,
                       struct ppi_result *result);

/* Does the rest of pp_post, for a parcel that is prepared. */
pp_status ppi_post(struct ppi_peer *peer, const struct ppi_outgoing *parcel, pp_done done,
                   const char *caller);

static PPI_IN_LINE bool ppi_send_call_in_burst(struct ppi_peer *peer, struct ppi_record record,
                                               pp_call_id call, const void *data)
{
    pp_call_id *place = record.size <= PPI_SHORT_COPY ? ppi_burst_try_call(peer, record) : NULL;
    if (!place)
        return false;
    place[0] = call;
    ppi_copy_padded(&place[1], data, record.size);
    ppi_count_traffic(peer, PPI_PARCELS_SENT, 1);
    return true;
}

/* Sends a call or a reply if it is valid and small, and can leave at once or join a burst. Returns
 * false if nothing was sent. */
static PPI_IN_LINE bool ppi_send_small_call(struct ppi_peer *peer, uint32_t number, pp_call_id call,
                                            const void *data, size_t size)
{
    const struct ppi_record record = {number | PPI_WITH_CALL, (uint16_t)size, 1};
    if (PPI_UNLIKELY(size >= peer->small_below || (!data && size > 0) || !ppi_peer_is_active(peer)))
        return false;
    if (PPI_UNLIKELY(ppi_open_frame(peer) || !ppi_burst_is_over(peer)))
        return ppi_send_call_in_burst(peer, record, call, data);
    pp_call_id *slot = size <= PPI_SLOT_ROOM - sizeof call ? ppi_burst_slot(peer) : NULL;
    if (PPI_LIKELY(slot)) {
        slot[0] = call;
        ppi_copy_padded(&slot[1], data, size);
        ppi_burst_send_slot(peer, record, slot, sizeof call + size);
        ppi_burst_note_sent(peer);
    } else if (!ppi_is_small_call(peer, size) || !ppi_burst_send_alone(peer, record, call, data)) {
        return false;
    }
    ppi_count_traffic(peer, PPI_PARCELS_SENT, 1);
    return true;
}
