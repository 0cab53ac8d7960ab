/* Receives segments from the left neighbour, and sends each to the right neighbour as soon as it is
 * ready.
 *
 * A segment lands directly in the program's buffer, or is reduced into that buffer on arrival. No
 * segment enters the unexpected queue, so a slow rank holds only what its credits allow. */
#include "core/collectives/pipeline.h"

#include "base/error.h"
#include "core/collectives/failure.h"
#include "core/collectives/reduce.h"
#include "core/link/burst.h"
#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/parcels/receive/inbox.h"
#include "core/state/threads/wait.h"

enum { MAX_IN_FLIGHT = 4 };

enum segment_state { AWAITED, PLACED, LANDED };

/* ---- Receiving ---- */

pp_status ppi_collective_place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks,
                               void **context, void *user)
{
    (void)user;
    struct ppi_pipeline *pipeline = lane->collectives.pipeline;
    if (parcel->source >= lane->job->size || (lane->collectives.has_aborted && !pipeline))
        return PP_ERR_REFUSED;
    struct ppi_peer *peer = lane->peers[parcel->source];
    const struct ppi_envelope *envelope = parcel->data;
    if (!pipeline || parcel->size != sizeof *envelope || parcel->chunk_count != 1)
        return ppi_collective_fail_malformed(peer);
    struct ppi_segment segment = {0};
    if (peer == pipeline->left && envelope->kind == PPI_MESSAGE_SEGMENT &&
        envelope->tag == pipeline->collective->envelope.tag &&
        envelope->segment < pipeline->plan.to_receive &&
        pipeline->states[envelope->segment] == AWAITED)
        segment = ppi_segment_of(&pipeline->plan, peer->rank, envelope->segment);
    if (segment.size == 0 || segment.size != parcel->chunks[0].size) {
        ppi_collective_fail_malformed(peer);
        return PP_ERR_REFUSED;
    }
    pipeline->states[envelope->segment] = PLACED;
    chunks[0].data = *context = segment.is_reduced ? ppi_pool_take(&lane->pool, segment.size)
                                                   : pipeline->data + segment.offset;
    if (!*context)
        ppi_peer_lose_for_memory(peer);
    else if (segment.is_reduced && ppi_main_rail(peer)->caps.holds_buffers)
        ppi_heap_adopt(&lane->job->heap, *context, ppi_pool_rounded(segment.size));
    return *context ? PP_OK : PP_ERR_REFUSED;
}

void ppi_pipeline_take(struct ppi_pipeline *pipeline, const pp_parcel *parcel)
{
    const uint64_t number = ((const struct ppi_envelope *)parcel->data)->segment;
    const struct ppi_segment segment = ppi_segment_of(&pipeline->plan, parcel->source, number);
    assert(pipeline->states[number] == PLACED);
    if (parcel->status == PP_OK) {
        if (segment.is_reduced)
            ppi_reduce(&pipeline->plan.args, pipeline->data + segment.offset, parcel->context,
                       segment.size);
        pipeline->states[number] = LANDED;
        pipeline->received++;
    }
    if (segment.is_reduced)
        ppi_pool_give(&pipeline->collective->lane->pool, parcel->context, segment.size);
}

/* ---- Sending ---- */

static bool may_send(const struct ppi_pipeline *pipeline)
{
    const uint64_t next = pipeline->sent;
    /* An eager segment is copied into the outbox, so the previous segment must have left the
     * outbox. */
    return next < pipeline->plan.to_send &&
           (next < pipeline->plan.initial ||
            pipeline->states[next - pipeline->plan.initial] == LANDED) &&
           pipeline->collective->lane->collectives.in_flight < MAX_IN_FLIGHT &&
           !ppi_outbox_has_collective(&pipeline->right->outbox);
}

static pp_status send_next(struct ppi_pipeline *pipeline)
{
    const struct ppi_collective *collective = pipeline->collective;
    const struct ppi_envelope envelope = {
        .tag = collective->envelope.tag, .kind = PPI_MESSAGE_SEGMENT, .segment = pipeline->sent};
    const struct ppi_segment segment =
        ppi_segment_of(&pipeline->plan, collective->lane->job->rank, pipeline->sent);
    pp_status status = ppi_collective_post_segment(
        pipeline->right, &envelope, (pp_chunk){pipeline->data + segment.offset, segment.size});
    if (++pipeline->sent == pipeline->plan.to_send)
        ppi_flush_begin(pipeline->right);
    return status;
}

/* ---- Running the ring ---- */

pp_status ppi_pipeline_open(struct ppi_pipeline *pipeline, const struct ppi_collective *collective,
                            void *data)
{
    pp_port *lane = collective->lane;
    const int rank = lane->job->rank, ranks = lane->job->size;
    *pipeline = (struct ppi_pipeline){.collective = collective, .data = data};
    pp_status status = ppi_collective_connect(lane, (rank + ranks - 1) % ranks, &pipeline->left);
    if (status == PP_OK)
        status = ppi_collective_connect(lane, (rank + 1) % ranks, &pipeline->right);
    if (status != PP_OK)
        return status;
    pipeline->plan = ppi_segments_plan(&collective->envelope.args, rank, ranks);
    pipeline->states = ppi_pool_take(&lane->pool, pipeline->plan.to_receive);
    if (!pipeline->states)
        return ppi_out_of_memory("a collective's list of segments");
    memset(pipeline->states, AWAITED, pipeline->plan.to_receive);
    assert(!lane->collectives.pipeline);
    lane->collectives.pipeline = pipeline;
    return PP_OK;
}

static bool is_finished(const struct ppi_pipeline *pipeline)
{
    return pipeline->sent == pipeline->plan.to_send &&
           pipeline->received == pipeline->plan.to_receive &&
           pipeline->collective->lane->collectives.in_flight == 0 &&
           ppi_outbox_is_drained(pipeline->left) && ppi_outbox_is_drained(pipeline->right);
}

/* The next two functions ask whether a neighbour has gone before it has done its part. A neighbour
 * that ends afterwards is no failure. */
static bool has_lost_left(const struct ppi_pipeline *pipeline)
{
    return pipeline->received < pipeline->plan.to_receive &&
           ppi_has_left_collectives(pipeline->left);
}

static bool has_lost_right(const struct ppi_pipeline *pipeline)
{
    return ppi_has_left_collectives(pipeline->right) &&
           (pipeline->sent < pipeline->plan.to_send ||
            ppi_outbox_has_collective(&pipeline->right->outbox));
}

static bool can_advance(void *context)
{
    const struct ppi_pipeline *pipeline = context;
    return may_send(pipeline) || is_finished(pipeline) || has_lost_left(pipeline) ||
           has_lost_right(pipeline) || ppi_collective_has_failed(pipeline->collective);
}

static struct ppi_wait_reason wait_reason_of(const struct ppi_pipeline *pipeline)
{
    const bool has_all = pipeline->received == pipeline->plan.to_receive;
    return ppi_collective_wait_reason(pipeline->collective->lane,
                                      has_all ? pipeline->right : pipeline->left);
}

pp_status ppi_pipeline_run(struct ppi_pipeline *pipeline)
{
    pp_status status = PP_OK;
    while (status == PP_OK) {
        ppi_block(pipeline->collective->lane, wait_reason_of(pipeline), can_advance, pipeline);
        status = ppi_collective_check(pipeline->collective);
        if (status == PP_OK && (has_lost_left(pipeline) || has_lost_right(pipeline)))
            return ppi_collective_fail_gone(has_lost_left(pipeline) ? pipeline->left
                                                                    : pipeline->right);
        if (status != PP_OK || is_finished(pipeline))
            break;
        if (may_send(pipeline))
            status = send_next(pipeline);
    }
    return status;
}

/* The left neighbour may offer segments until it has aborted too. Likewise, the right neighbour may
 * still be fetching this rank's segments. An interrupted call waits only for the segments that use
 * the program's memory, and later ones are refused. */
static bool is_quiet(void *context)
{
    const struct ppi_pipeline *pipeline = context;
    const pp_port *lane = pipeline->collective->lane;
    const struct ppi_peer *left = pipeline->left;
    const bool is_interrupted = ppi_is_interrupted(lane->collectives.interrupt);
    const bool no_more_come = is_interrupted || pipeline->received == pipeline->plan.to_receive ||
                              ppi_has_left_collectives(left) ||
                              ppi_abort_notice_from(lane, left->rank);
    return no_more_come && !ppi_inbox_has_unordered(&left->inbox, PPI_COLLECTIVE) &&
           (is_interrupted || ppi_outbox_is_drained(left)) &&
           (pipeline->sent == 0 || lane->collectives.in_flight == 0);
}

void ppi_pipeline_abandon(struct ppi_pipeline *pipeline)
{
    ppi_block(pipeline->collective->lane, wait_reason_of(pipeline), is_quiet, pipeline);
}

void ppi_pipeline_close(struct ppi_pipeline *pipeline)
{
    pp_port *lane = pipeline->collective->lane;
    lane->collectives.pipeline = NULL;
    ppi_pool_give(&lane->pool, pipeline->states, pipeline->plan.to_receive);
}
