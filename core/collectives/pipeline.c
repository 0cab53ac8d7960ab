/* Sends each segment to the right as soon as this rank has it, and takes those from the left.
 *
 * A segment lands in the program's memory, or is combined into it on arrival. None is ever held,
 * so nothing piles up at a slow rank but what credits allow. */
#include "core/collectives/pipeline.h"

#include "base/error.h"
#include "core/collectives/failure.h"
#include "core/collectives/reduce.h"
#include "core/link/burst.h"
#include "core/link/outbox.h"
#include "core/link/peer_loss.h"
#include "core/parcels/receive/inbox.h"
#include "core/state/threads/wait.h"

enum { MOST_UNDER_WAY = 4 };

enum progress { AWAITED, PLACED, LANDED };

/* ---- Receiving ---- */

static void *place(struct ppi_segment_receiver *receiver, const pp_parcel *parcel)
{
    struct ppi_pipeline *pipeline = PPI_OWNER(receiver, struct ppi_pipeline, receiver);
    pp_port *lane = pipeline->collective->lane;
    struct ppi_peer *peer = lane->peers[parcel->source];
    const struct ppi_envelope *envelope = parcel->data;
    struct ppi_segment segment = {0};
    if (peer == pipeline->left && envelope->kind == PPI_MESSAGE_SEGMENT &&
        envelope->tag == pipeline->collective->envelope.tag &&
        envelope->segment < pipeline->plan.to_receive &&
        pipeline->progress[envelope->segment] == AWAITED)
        segment = ppi_segment_of(&pipeline->plan, peer->rank, envelope->segment);
    if (segment.size == 0 || segment.size != parcel->chunks[0].size) {
        ppi_collective_fail_malformed(peer);
        return NULL;
    }
    pipeline->progress[envelope->segment] = PLACED;
    void *landing = segment.is_combined ? ppi_pool_take(&lane->pool, segment.size)
                                        : pipeline->data + segment.offset;
    if (!landing)
        ppi_peer_lose_for_memory(peer);
    return landing;
}

static void take(struct ppi_segment_receiver *receiver, const pp_parcel *parcel)
{
    struct ppi_pipeline *pipeline = PPI_OWNER(receiver, struct ppi_pipeline, receiver);
    const uint64_t number = ((const struct ppi_envelope *)parcel->data)->segment;
    const struct ppi_segment segment = ppi_segment_of(&pipeline->plan, parcel->source, number);
    if (parcel->status == PP_OK) {
        if (segment.is_combined)
            ppi_reduce(&pipeline->plan.args, pipeline->data + segment.offset, parcel->context,
                       segment.size);
        pipeline->progress[number] = LANDED;
        pipeline->received++;
    }
    if (segment.is_combined)
        ppi_pool_give(&pipeline->collective->lane->pool, parcel->context, segment.size);
}

/* ---- Sending ---- */

static bool may_send(const struct ppi_pipeline *pipeline)
{
    const uint64_t next = pipeline->sent;
    /* A pushed segment is a copy, so the one before must have left. */
    return next < pipeline->plan.to_send &&
           (next < pipeline->plan.head_start ||
            pipeline->progress[next - pipeline->plan.head_start] == LANDED) &&
           pipeline->collective->lane->collectives.under_way < MOST_UNDER_WAY &&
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

/* ---- The whole ---- */

pp_status ppi_pipeline_open(struct ppi_pipeline *pipeline, const struct ppi_collective *collective,
                            void *data)
{
    pp_port *lane = collective->lane;
    const int rank = lane->job->rank, ranks = lane->job->size;
    *pipeline =
        (struct ppi_pipeline){.receiver = {place, take}, .collective = collective, .data = data};
    pp_status status = ppi_collective_connect(lane, (rank + ranks - 1) % ranks, &pipeline->left);
    if (status == PP_OK)
        status = ppi_collective_connect(lane, (rank + 1) % ranks, &pipeline->right);
    if (status != PP_OK)
        return status;
    pipeline->plan = ppi_segments_plan(&collective->envelope.args, rank, ranks);
    pipeline->progress = ppi_pool_take(&lane->pool, pipeline->plan.to_receive);
    if (!pipeline->progress)
        return ppi_out_of_memory("a collective's list of segments");
    memset(pipeline->progress, AWAITED, pipeline->plan.to_receive);
    lane->collectives.receiver = &pipeline->receiver;
    return PP_OK;
}

static bool is_finished(const struct ppi_pipeline *pipeline)
{
    return pipeline->sent == pipeline->plan.to_send &&
           pipeline->received == pipeline->plan.to_receive &&
           pipeline->collective->lane->collectives.under_way == 0 &&
           ppi_outbox_is_drained(pipeline->left) && ppi_outbox_is_drained(pipeline->right);
}

/* A neighbour that ends after it has done its part is no failure. */
static bool misses_left(const struct ppi_pipeline *pipeline)
{
    return pipeline->received < pipeline->plan.to_receive &&
           ppi_has_left_collectives(pipeline->left);
}

static bool misses_right(const struct ppi_pipeline *pipeline)
{
    return ppi_has_left_collectives(pipeline->right) &&
           (pipeline->sent < pipeline->plan.to_send ||
            ppi_outbox_has_collective(&pipeline->right->outbox));
}

static bool has_news(void *context)
{
    const struct ppi_pipeline *pipeline = context;
    return may_send(pipeline) || is_finished(pipeline) || misses_left(pipeline) ||
           misses_right(pipeline) || ppi_collective_has_failed(pipeline->collective);
}

static struct ppi_wait_reason cause_of(const struct ppi_pipeline *pipeline)
{
    const bool has_all = pipeline->received == pipeline->plan.to_receive;
    return ppi_collective_wait_reason(pipeline->collective->lane,
                                      has_all ? pipeline->right : pipeline->left);
}

pp_status ppi_pipeline_run(struct ppi_pipeline *pipeline)
{
    pp_status status = PP_OK;
    while (status == PP_OK) {
        ppi_block(pipeline->collective->lane, cause_of(pipeline), has_news, pipeline);
        status = ppi_collective_check(pipeline->collective);
        if (status == PP_OK && (misses_left(pipeline) || misses_right(pipeline)))
            return ppi_collective_fail_gone(misses_left(pipeline) ? pipeline->left
                                                                  : pipeline->right);
        if (status != PP_OK || is_finished(pipeline))
            break;
        if (may_send(pipeline))
            status = send_next(pipeline);
    }
    return status;
}

/* The left may offer segments until it has given up too, and the right takes ours likewise. */
static bool is_still(void *context)
{
    const struct ppi_pipeline *pipeline = context;
    const pp_port *lane = pipeline->collective->lane;
    const struct ppi_peer *left = pipeline->left;
    const bool no_more_come = pipeline->received == pipeline->plan.to_receive ||
                              ppi_has_left_collectives(left) ||
                              ppi_abort_notice_from(lane, left->rank);
    return no_more_come && !ppi_inbox_has_unordered(&left->inbox, PPI_COLLECTIVE) &&
           ppi_outbox_is_drained(left) && (pipeline->sent == 0 || lane->collectives.under_way == 0);
}

void ppi_pipeline_abandon(struct ppi_pipeline *pipeline)
{
    ppi_block(pipeline->collective->lane, cause_of(pipeline), is_still, pipeline);
}

void ppi_pipeline_close(struct ppi_pipeline *pipeline)
{
    pp_port *lane = pipeline->collective->lane;
    lane->collectives.receiver = NULL;
    ppi_pool_give(&lane->pool, pipeline->progress, pipeline->plan.to_receive);
}
