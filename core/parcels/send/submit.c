/* A parcel goes by one of three protocols: inline in a record, eager in pieces, or by
 * rendezvous. */
#include "core/parcels/send/submit.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/units.h"
#include "core/link/burst.h"
#include "core/link/throttle.h"
#include "core/parcels/send/eager.h"
#include "core/parcels/send/offer.h"
#include "core/state/threads/background_alarm.h"
#include "core/state/trace/trace.h"

pp_status ppi_check_backlog(const struct ppi_peer *peer, uint64_t more)
{
    const pp_port *lane = peer->lane;
    uint64_t limit = lane->job->settings.max_backlog;
    if (lane->backlog + more <= limit || !ppi_running_lane)
        return PP_OK;
    return ppi_fail(PP_ERR_LIMIT,
                    "callbacks have queued %" PRIu64 " bytes, and %" PRIu64 " more for %s %d "
                    "would pass max_backlog (%s); send from outside callbacks, or raise it",
                    lane->backlog, more, ppi_peer_noun(peer), peer->rank,
                    ppi_size_text(limit).text);
}

/* Throttling bounds the replies to each peer, so one peer's backlog never gets a reply to another
 * peer refused. */
static pp_status check_backlog_for(const struct ppi_peer *peer, const struct ppi_outgoing *parcel,
                                   uint64_t size)
{
    const bool is_bounded = parcel->action == PPI_REPLY && !ppi_replies_are_backed_up(peer) &&
                            size <= peer->lane->job->settings.max_backlog;
    return parcel->is_accepted || is_bounded ? PP_OK : ppi_check_backlog(peer, size);
}

static void send_now(struct ppi_peer *peer)
{
    ppi_burst_flush(peer);
    ppi_burst_note_sent(peer);
}

static void count_sent(struct ppi_peer *peer, pp_action action)
{
    const struct ppi_action *sent = peer->lane->job->actions.by_id[action];
    ppi_count_traffic(peer, sent->is_user ? PPI_PARCELS_SENT : PPI_OWN_SENT, sent->is_awaited);
}

static PPI_IN_LINE pp_status submit_small(struct ppi_peer *peer, const struct ppi_outgoing *parcel)
{
    const size_t size = parcel->body_size;
    const struct ppi_record record = {parcel->number | (parcel->call ? PPI_WITH_CALL : 0),
                                      (uint16_t)size, 1};
    const size_t call_size = parcel->call ? sizeof parcel->call : 0;
    bool is_urgent = !parcel->is_followed && ppi_burst_is_urgent(peer, size);
    if (is_urgent && ppi_burst_send_alone(peer, record, parcel->call, parcel->body)) {
        count_sent(peer, parcel->action);
        return PP_OK;
    }

    const pp_status status = check_backlog_for(peer, parcel, size);
    if (status != PP_OK)
        return status;
    uint8_t *place = ppi_burst_add_record(peer, record, call_size + ppi_stride(size));
    if (!place)
        return ppi_out_of_memory("a frame");
    ppi_copy(place + call_size, parcel->body, size);
    count_sent(peer, parcel->action);
    if (parcel->call)
        memcpy(place, &parcel->call, sizeof parcel->call);
    else if (parcel->action >= PPI_OWN_ACTIONS)
        ppi_burst_begin_run(&peer->burst, parcel->action, size);
    if (is_urgent)
        send_now(peer);
    return PP_OK;
}

pp_status ppi_submit_small(struct ppi_peer *peer, pp_action action, uint32_t number,
                           const void *body, size_t size)
{
    return submit_small(peer, &(struct ppi_outgoing){action, number, body, .body_size = size});
}

static bool fits_in_frame(uint64_t packed_size)
{
    return PPI_BEFORE_PACKED + packed_size <= PPI_FRAME_SIZE;
}

bool ppi_is_fetched(const struct ppi_peer *peer, uint64_t packed_size)
{
    return packed_size >= peer->rendezvous_threshold ||
           (peer->rendezvous_threshold <= PPI_FRAME_SIZE && !fits_in_frame(packed_size));
}

static size_t eager_size_of(const struct ppi_packer *packer)
{
    return packer->announcement.packed_address ? 0 : packer->left;
}

/* The content of a record that has an announcement and the whole eager payload, if any. */
static size_t content_size(const struct ppi_packer *packer)
{
    return sizeof packer->announcement + ppi_round_up(eager_size_of(packer), PPI_ALIGNMENT);
}

static pp_status announce_in_burst(struct ppi_peer *peer, struct ppi_packer *packer, bool is_urgent)
{
    const struct ppi_announcement *announcement = &packer->announcement;
    const size_t eager_size = eager_size_of(packer), content = content_size(packer);
    uint8_t *place =
        ppi_burst_add_record(peer, (struct ppi_record){.action = packer->parcel->number}, content);
    if (!place)
        return ppi_out_of_memory("a frame");
    memcpy(place, announcement, sizeof *announcement);
    ppi_packer_read(packer, place + sizeof *announcement, eager_size);
    if (is_urgent)
        send_now(peer);
    return PP_OK;
}

/* A payload that is too long for a frame of the usual size still shares a burst's frame, if two
 * such payloads would fit. */
static pp_status send_announcement(struct ppi_peer *peer, struct ppi_packer *packer,
                                   struct ppi_completion *completion)
{
    const size_t content = content_size(packer);
    const bool has_offer = packer->announcement.offer != 0;
    const bool is_urgent = has_offer || ppi_burst_is_urgent(peer, content);
    if (!is_urgent || fits_in_frame(eager_size_of(packer)))
        return announce_in_burst(peer, packer, is_urgent);
    const pp_status status = ppi_send_eager(peer, packer, has_offer ? NULL : completion);
    if (ppi_burst_may_share(&peer->burst, content))
        ppi_burst_note_sent(peer);
    return status;
}

/* Copies count towards `max_backlog`, so packing must not be why a callback's parcel is refused. */
static enum ppi_packing packing_for(const struct ppi_peer *peer, const struct ppi_outgoing *parcel)
{
    const pp_port *lane = peer->lane;
    if (parcel->chunk_count <= 1)
        return PPI_PACKS_TINY;
    if (ppi_peer_suits_pulls(peer))
        return PPI_PACKS_LEAST;
    return !ppi_running_lane ||
                   lane->backlog + parcel->payload_size <= lane->job->settings.max_backlog / 2
               ? PPI_PACKS_SHORT
               : PPI_PACKS_TINY;
}

/* On success, takes ownership of the completion. */
static pp_status announce(struct ppi_peer *peer, const struct ppi_outgoing *parcel,
                          struct ppi_completion *completion)
{
    struct ppi_packer packer;
    ppi_packer_init(&packer, parcel, parcel->is_eager ? UINT64_MAX : peer->rendezvous_threshold,
                    packing_for(peer, parcel));
    pp_status status = check_backlog_for(peer, parcel, packer.left);
    if (status != PP_OK)
        return status;

    bool is_fetched = !parcel->is_eager && ppi_is_fetched(peer, packer.left);
    struct ppi_offer *offer = NULL;
    if (is_fetched || packer.announcement.landing_size > 0) {
        offer = ppi_offer_new(peer, &packer, is_fetched);
        if (!offer)
            return !ppi_peer_is_lost(peer) ? ppi_out_of_memory("a copy of a parcel")
                                           : ppi_peer_fail(peer);
    }
    const bool is_inline = fits_in_frame(packer.left);
    status = send_announcement(peer, &packer, completion);
    if (status != PP_OK) {
        ppi_offer_free(offer);
        return status;
    }
    ppi_note_activity(peer);
    count_sent(peer, parcel->action);
    ppi_count(peer->lane, PPI_EAGER_SENT, !offer && !is_inline);
    if (offer)
        ppi_offer_open(offer, completion);
    else
        ppi_completion_queue(completion, PP_OK);
    return PP_OK;
}

static pp_status submit(struct ppi_peer *peer, const struct ppi_outgoing *parcel, pp_done done)
{
    struct ppi_completion *completion = done.call ? ppi_completion_new(peer, done) : NULL;
    if (done.call && !completion)
        return ppi_out_of_memory("a completion");

    bool is_small = ppi_goes_in_record(peer, parcel);
    pp_status status = is_small ? submit_small(peer, parcel) : announce(peer, parcel, completion);
    if (status != PP_OK)
        ppi_completion_free(completion);
    else if (is_small)
        ppi_completion_queue(completion, PP_OK);
    return status;
}

void ppi_trace_sent(struct ppi_peer *peer, const struct ppi_outgoing *parcel, bool is_announced,
                    uint64_t began)
{
    pp_port *lane = peer->lane;
    const bool is_reply = parcel->action == PPI_REPLY;
    const uint64_t flow =
        parcel->call
            ? ppi_trace_call_flow(peer, true, is_reply, parcel->call)
            : ppi_trace_next_flow(peer, true, is_announced ? PPI_ANNOUNCED_STREAM : parcel->action);
    ppi_trace_slice(lane,
                    (struct ppi_slice){parcel->action == PPI_COLLECTIVE ? "letter" : "send",
                                       parcel->call && !is_reply ? "call " : "send ",
                                       lane->job->actions.by_id[parcel->action]->name, began, flow,
                                       .sends = true, peer->rank, parcel->payload_size});
    ppi_trace_end(lane);
    /* Otherwise the next parcel could join this record on the fast path, and go untraced. */
    ppi_burst_end_run(&peer->burst);
}

static PPI_OUT_OF_LINE pp_status submit_traced(struct ppi_peer *peer,
                                               const struct ppi_outgoing *parcel, pp_done done)
{
    const uint64_t began = ppi_now(peer->lane);
    pp_status status = submit(peer, parcel, done);
    if (status == PP_OK)
        ppi_trace_sent(peer, parcel, !ppi_goes_in_record(peer, parcel), began);
    return status;
}

pp_status ppi_submit(struct ppi_peer *peer, const struct ppi_outgoing *parcel, pp_done done)
{
    ppi_assert_locked(peer->lane);
    assert(!ppi_peer_is_lost(peer));
    return PPI_UNLIKELY(peer->lane->trace) ? submit_traced(peer, parcel, done)
                                           : submit(peer, parcel, done);
}
