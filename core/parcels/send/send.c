/* pp_send and pp_post: the fast path, the checks, and when a sender has to wait. */
#include "core/parcels/send/send.h"

#include <inttypes.h>

#include "base/error.h"
#include "base/units.h"
#include "core/link/burst.h"
#include "core/link/bypass.h"
#include "core/link/client_watch.h"
#include "core/link/connection.h"
#include "core/parcels/send/backpressure.h"
#include "core/parcels/send/offer.h"
#include "core/parcels/send/submit.h"
#include "core/state/threads/lock.h"

/* What the program may have waiting for one peer before pp_send blocks and pp_post returns
 * PP_AGAIN. */
enum { MOST_OFFERS = 256, MOST_OFFERED_COPIES = 16 * PPI_MIB };

bool ppi_has_room_to_post(const struct ppi_peer *peer)
{
    /* A lost peer counts as having room, since posting again returns an error and not PP_AGAIN. */
    return ppi_peer_is_lost(peer) ||
           (!ppi_outbox_is_backed_up(&peer->outbox) && ppi_offer_count(peer) < MOST_OFFERS &&
            ppi_queued_copy_bytes(peer) < MOST_OFFERED_COPIES);
}

/* A reply does not wait for blocked parcels, since their placer may be waiting for that reply. */
bool ppi_has_room_to_reply(const struct ppi_peer *peer)
{
    return ppi_has_room_to_post(peer) ||
           (ppi_queued_reply_bytes(peer) <= (uint64_t)PPI_SLACK_FRAMES * PPI_FRAME_SIZE &&
            (ppi_bypass_is_open(peer) || !ppi_outbox_is_backed_up(&peer->outbox)));
}

pp_status ppi_send_measure(struct ppi_outgoing *parcel, uint64_t limit, const char *caller)
{
    if (!parcel->body && parcel->body_size > 0)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: data is NULL, but its size is %zu", caller,
                        parcel->body_size);
    if (parcel->chunk_count > PPI_MAX_CHUNKS)
        return ppi_fail(PP_ERR_LIMIT, "%s: a parcel has at most %d chunks, not %zu", caller,
                        PPI_MAX_CHUNKS, parcel->chunk_count);
    if (!parcel->chunks && parcel->chunk_count > 0)
        return ppi_fail(PP_ERR_ARGUMENT, "%s: chunks is NULL, but their count is %zu", caller,
                        parcel->chunk_count);

    uint64_t total = parcel->body_size;
    for (size_t i = 0; i < parcel->chunk_count; i++) {
        const pp_chunk *chunk = &parcel->chunks[i];
        if (!chunk->data && chunk->size > 0)
            return ppi_fail(PP_ERR_ARGUMENT, "%s: chunk %zu is NULL, but its size is %zu", caller,
                            i, chunk->size);
        if (__builtin_add_overflow(total, chunk->size, &total))
            total = UINT64_MAX;
    }
    if (total > limit)
        return ppi_fail(PP_ERR_LIMIT,
                        "%s: a parcel of %" PRIu64 " bytes is over max_parcel_size "
                        "(%s); split it, or raise that setting",
                        caller, total, ppi_size_text(limit).text);
    parcel->payload_size = total;
    return PP_OK;
}

pp_status ppi_send_prepare(pp_port *lane, int rank, struct ppi_outgoing *parcel, const char *caller,
                           struct ppi_peer **peer)
{
    pp_status status = ppi_require_phase(lane, PPI_RUNNING, caller);
    if (status != PP_OK)
        return status;
    const struct ppi_job *job = lane->job;
    if ((rank < 0 || rank >= job->size) && !ppi_was_connected(job, rank))
        return ppi_fail(PP_ERR_ARGUMENT, "%s: there is no rank %d; the job's ranks are 0 to %d",
                        caller, rank, job->size - 1);
    status = ppi_actions_check(&job->actions, parcel->action, caller);
    if (status == PP_OK)
        status = ppi_send_measure(parcel, job->settings.max_parcel_size, caller);
    if (status != PP_OK)
        return status;
    /* A parcel that no rank can take makes no link. A connected peer's numbers are in its peer. */
    const bool is_rank = rank < job->size;
    status = is_rank ? PP_OK : ppi_peer_connect(lane, rank, peer);
    if (status != PP_OK)
        return status;
    parcel->number = (is_rank ? ppi_actions_numbers(&job->actions, rank)
                              : (*peer)->action_numbers)[parcel->action];
    if (parcel->number == PPI_NO_HANDLER)
        return ppi_fail(PP_ERR_NO_ACTION,
                        "%s: %s %d has no handler for '%.200s'; register one "
                        "there before pp_start",
                        caller, is_rank ? "rank" : "peer", rank,
                        job->actions.by_id[parcel->action]->name);
    return is_rank ? ppi_peer_connect(lane, rank, peer) : PP_OK;
}

/* Applies backpressure after a parcel was submitted with this status. */
static pp_status finish_send(struct ppi_peer *peer, pp_status status, const char *caller)
{
    if (status != PP_OK)
        return status;
    bool is_stuck = ppi_outbox_unsent(&peer->outbox) > 0 ||
                    (ppi_open_frame(peer) && !ppi_outbox_is_open(&peer->outbox));
    return PPI_UNLIKELY(is_stuck) ? ppi_backpressure_apply(peer, caller) : PP_OK;
}

static bool may_reply_again(void *peer)
{
    return ppi_has_room_to_reply(peer);
}

static pp_status finish_reply(struct ppi_peer *peer)
{
    if (ppi_running_lane || !ppi_outbox_is_backed_up(&peer->outbox))
        return finish_send(peer, PP_OK, "pp_reply");
    ppi_block_on_peer(peer, "pp_reply", may_reply_again, peer);
    return !ppi_peer_is_lost(peer) ? PP_OK : ppi_peer_fail(peer);
}

pp_status ppi_send_begin(struct ppi_peer *peer, struct ppi_outgoing *parcel,
                         struct ppi_result *result)
{
    parcel->body_is_borrowed = !ppi_goes_in_record(peer, parcel) &&
                               ppi_is_fetched(peer, parcel->body_size) && !ppi_running_lane;
    return ppi_submit(peer, parcel,
                      parcel->body_is_borrowed ? ppi_result_done(result) : (pp_done){0});
}

static pp_status await_result(struct ppi_peer *peer, struct ppi_result *result, const char *caller)
{
    ppi_block_on_peer(peer, caller, ppi_result_is_known, result);
    return result->status == PP_OK ? PP_OK
                                   : ppi_describe_failure(peer, result->status, ppi_thread_error());
}

pp_status ppi_send_end(struct ppi_peer *peer, const struct ppi_outgoing *parcel,
                       struct ppi_result *result)
{
    const char *caller = !parcel->call                 ? "pp_send"
                         : parcel->action == PPI_REPLY ? "pp_reply"
                                                       : "pp_call";
    if (parcel->body_is_borrowed)
        return await_result(peer, result, caller);
    return parcel->action == PPI_REPLY ? finish_reply(peer) : finish_send(peer, PP_OK, caller);
}

static PPI_OUT_OF_LINE pp_status send_any(pp_port *lane, int rank, pp_action action,
                                          const void *data, size_t size)
{
    struct ppi_outgoing parcel = {.action = action, .body = data, .body_size = size};
    struct ppi_peer *peer;
    pp_status status = ppi_send_prepare(lane, rank, &parcel, "pp_send", &peer);
    struct ppi_result result = {0};
    if (status == PP_OK)
        status = ppi_send_begin(peer, &parcel, &result);
    return status == PP_OK ? ppi_send_end(peer, &parcel, &result) : status;
}

/* ---- pp_send. Each step ends in a tail call, so that the fast steps save no register. ---- */

static PPI_OUT_OF_LINE pp_status fill_long(uint8_t *place, const void *data, size_t size)
{
    memset(place + ppi_stride(size) - PPI_ALIGNMENT, 0, PPI_ALIGNMENT);
    memcpy(place, data, size);
    return PP_OK;
}

/* Puts a body in its place in the open frame. */
static inline pp_status fill(_Atomic uint64_t *counters, void *place, const void *data, size_t size)
{
    ppi_add_to_counter(&counters[PPI_PARCELS_SENT], 1);
    if (PPI_UNLIKELY(size > PPI_SHORT_COPY))
        return fill_long(place, data, size);
    ppi_copy_padded(place, data, size);
    return PP_OK;
}

static PPI_OUT_OF_LINE pp_status submit_small(struct ppi_peer *peer, pp_action action,
                                              uint32_t number, const void *data, size_t size)
{
    return finish_send(peer, ppi_submit_small(peer, action, number, data, size), "pp_send");
}

/* Sends the first parcel after a pause, if the link has no slot or the parcel is too long for
 * one. */
static PPI_OUT_OF_LINE pp_status send_alone(struct ppi_peer *peer, pp_action action,
                                            uint32_t number, const void *data, size_t size)
{
    if (!ppi_burst_send_alone(peer, (struct ppi_record){number, (uint16_t)size, 1}, 0, data))
        return submit_small(peer, action, number, data, size);
    ppi_count_traffic(peer, PPI_PARCELS_SENT, 1);
    return PP_OK;
}

static PPI_OUT_OF_LINE pp_status send_in_open_frame(struct ppi_peer *peer, pp_action action,
                                                    uint32_t number, const void *data, size_t size)
{
    void *place = ppi_burst_try_place(peer, action, number, size);
    return place ? fill(peer->counters, place, data, size)
                 : submit_small(peer, action, number, data, size);
}

/* Sends a parcel that cannot join a run. The case that latency depends on takes no branch. */
static PPI_OUT_OF_LINE pp_status send_checked(pp_port *lane, int rank, pp_action action,
                                              const void *data, size_t size, struct ppi_peer *peer)
{
    const uint32_t number = PPI_LIKELY(peer && action < lane->action_count)
                                ? peer->action_numbers[action]
                                : PPI_NO_HANDLER;
    if (PPI_UNLIKELY(number == PPI_NO_HANDLER || size >= peer->small_below ||
                     !ppi_peer_is_active(peer)))
        return send_any(lane, rank, action, data, size);
    if (PPI_UNLIKELY(ppi_open_frame(peer)))
        return send_in_open_frame(peer, action, number, data, size);
    if (PPI_UNLIKELY(!ppi_burst_is_over(peer)))
        return submit_small(peer, action, number, data, size);
    void *slot = size <= PPI_SLOT_ROOM ? ppi_burst_slot(peer) : NULL;
    if (PPI_UNLIKELY(!slot))
        return send_alone(peer, action, number, data, size);

    ppi_copy_padded(slot, data, size);
    ppi_burst_send_slot(peer, (struct ppi_record){number, (uint16_t)size, 1}, slot, size);
    ppi_count_traffic(peer, PPI_PARCELS_SENT, 1);
    ppi_burst_note_sent(peer);
    return PP_OK;
}

/* The rank is valid, the job is running, and `data` is not NULL. */
static inline pp_status join_or_send(pp_port *lane, int rank, pp_action action, const void *data,
                                     size_t size)
{
    struct ppi_run *run = &lane->runs[(unsigned)rank];
    return ppi_run_takes(run, action, size)
               ? fill(lane->counters, ppi_run_join(run), data, size)
               : send_checked(lane, rank, action, data, size, lane->peers[rank]);
}

/* join_or_send for any number that is not a reachable rank. `data` is not NULL. */
static inline pp_status send_to_connected(pp_port *lane, int number, pp_action action,
                                          const void *data, size_t size)
{
    struct ppi_peer *peer = ppi_peer_find_reachable(lane, number);
    if (peer) {
        lane->recent_number = number;
        lane->recent_run = &peer->run;
    }
    return peer && ppi_run_takes(&peer->run, action, size)
               ? fill(lane->connected_counters, ppi_run_join(&peer->run), data, size)
               : send_checked(lane, number, action, data, size, peer);
}

static PPI_OUT_OF_LINE pp_status send_with_lock(pp_port *lane, int rank, pp_action action,
                                                const void *data, size_t size)
{
    if (!lane)
        return ppi_fail_null_port("pp_send");
    /* An empty parcel may have NULL data. Allowing that in the fast path would cost a jump. */
    if (size == 0)
        data = "";
    ppi_lock(lane);
    return ppi_unlock_with(lane, !data ? send_any(lane, rank, action, data, size)
                                 : (unsigned)rank < lane->reachable
                                     ? join_or_send(lane, rank, action, data, size)
                                     : send_to_connected(lane, rank, action, data, size));
}

/* The fast path of a shared lane, for the thread that the lock is biased to. Joining a run gives
 * the sleepers no new work, so nobody is woken. */
static PPI_OUT_OF_LINE pp_status send_with_biased_lock(pp_port *lane, int rank, pp_action action,
                                                       const void *data, size_t size)
{
    if (PPI_UNLIKELY((unsigned)rank >= lane->reachable || !data || size > PPI_SHORT_COPY))
        return send_with_lock(lane, rank, action, data, size);
    struct ppi_run *run = &lane->runs[(unsigned)rank];
    struct ppi_thread_slot *thread_slot = ppi_biased_lock_enter(&lane->lock);
    if (PPI_UNLIKELY(!thread_slot))
        return send_with_lock(lane, rank, action, data, size);
    if (!ppi_run_takes(run, action, size)) {
        ppi_biased_lock_leave(thread_slot);
        return send_with_lock(lane, rank, action, data, size);
    }
    fill(lane->counters, ppi_run_join(run), data, size);
    ppi_biased_lock_leave(thread_slot);
    return PP_OK;
}

static PPI_OUT_OF_LINE pp_status send_and_leave(pp_port *lane, int rank, pp_action action,
                                                const void *data, size_t size)
{
    const pp_status status = join_or_send(lane, rank, action, data, size);
    ppi_biased_lock_leave(&lane->lock.sole);
    return status;
}

static PPI_OUT_OF_LINE pp_status send_to_connected_and_leave(pp_port *lane, int number,
                                                             pp_action action, const void *data,
                                                             size_t size)
{
    const pp_status status = send_to_connected(lane, number, action, data, size);
    ppi_biased_lock_leave(&lane->lock.sole);
    return status;
}

/* The fast path of a lane that is not shared, for a number that is no rank. */
static inline pp_status send_to_recent(pp_port *lane, int number, pp_action action,
                                       const void *data, size_t size)
{
    if (PPI_UNLIKELY(!ppi_biased_lock_enter_sole(&lane->lock)))
        return send_with_lock(lane, number, action, data, size);
    struct ppi_run *run = lane->recent_run;
    if (PPI_UNLIKELY(number != lane->recent_number) || !ppi_run_takes(run, action, size) ||
        PPI_UNLIKELY(size > PPI_SHORT_COPY))
        return send_to_connected_and_leave(lane, number, action, data, size);
    fill(lane->connected_counters, ppi_run_join(run), data, size);
    ppi_biased_lock_leave(&lane->lock.sole);
    return PP_OK;
}

pp_status pp_send(pp_port *port, int rank, pp_action action, const void *data, size_t size)
{
    if (PPI_UNLIKELY(!port || !data))
        return send_with_lock(port, rank, action, data, size);
    if (PPI_UNLIKELY((unsigned)rank >= port->reachable_unshared))
        return port->reachable_unshared ? send_to_recent(port, rank, action, data, size)
                                        : send_with_biased_lock(port, rank, action, data, size);
    if (PPI_UNLIKELY(!ppi_biased_lock_enter_sole(&port->lock)))
        return send_with_lock(port, rank, action, data, size);
    struct ppi_run *run = &port->runs[(unsigned)rank];
    if (!ppi_run_takes(run, action, size) || PPI_UNLIKELY(size > PPI_SHORT_COPY))
        return send_and_leave(port, rank, action, data, size);
    fill(port->counters, ppi_run_join(run), data, size);
    ppi_biased_lock_leave(&port->lock.sole);
    return PP_OK;
}

/* ---- pp_post ---- */

pp_status ppi_post(struct ppi_peer *peer, const struct ppi_outgoing *parcel, pp_done done,
                   const char *caller)
{
    const bool is_reply = parcel->action == PPI_REPLY;
    if (!(is_reply ? ppi_has_room_to_reply(peer) : ppi_has_room_to_post(peer)) &&
        !ppi_running_lane) {
        *(is_reply ? &peer->awaits_reply_room : &peer->awaits_room) = true;
        return ppi_fail(PP_AGAIN,
                        "%s: too much is waiting for that rank; make progress, then post again",
                        caller);
    }
    return ppi_submit(peer, parcel, done);
}

pp_status pp_post(pp_port *port, int rank, pp_action action, const void *data, size_t size,
                  const pp_chunk *chunks, size_t chunk_count, pp_done done)
{
    struct ppi_outgoing parcel = {
        .action = action,
        .body = data,
        .body_size = size,
        .chunks = chunks,
        .chunk_count = chunk_count,
    };
    if (!port)
        return ppi_fail_null_port("pp_post");
    ppi_lock(port);
    struct ppi_peer *peer;
    pp_status status = ppi_send_prepare(port, rank, &parcel, "pp_post", &peer);
    if (status == PP_OK)
        status = ppi_post(peer, &parcel, done, "pp_post");
    return ppi_unlock_with(port, status);
}
