/* Each rank passes blocks of the data to its right, a segment as soon as it has it.
 *
 * A broadcast is one block, and takes one step. An allgather has a block for each rank, and in each
 * step a rank sends the one that it got in the step before. An allreduce goes round twice like
 * that: first every block is combined on its way, always in the same order, then the results are
 * copied.
 *
 * A segment lands in the program's memory, or is combined into it on arrival. None is ever held,
 * so a slow rank has nothing pile up but what credits allow. */
#include "core/pipeline.h"

#include "core/error.h"
#include "core/flush.h"
#include "core/inbox.h"
#include "core/outbox.h"
#include "core/reduce.h"
#include "core/wait.h"

enum {
    /* With less than this for each rank, the ring's many steps cost more than its bytes save. */
    SMALL_SHARE = 8 * PPI_KIB,
    COPIED_SEGMENT = PPI_MIB,
    REDUCED_SEGMENT = 256 * PPI_KIB, /* It should still be in the cache when it is combined. */
    MOST_UNDER_WAY = 4,
};

enum progress { AWAITED, PLACED, LANDED };

bool ppi_is_pipelined(const struct ppi_terms *terms, int ranks)
{
    const uint64_t shares = terms->kind == PPI_ALLGATHER ? 1 : (uint64_t)ranks;
    return ranks > 1 && terms->size > shares * SMALL_SHARE;
}

static const struct ppi_terms *terms_of(const struct ppi_pipeline *pipeline)
{
    return &pipeline->mailing->envelope.terms;
}

static uint64_t ranks_of(const struct ppi_pipeline *pipeline)
{
    return (uint64_t)pipeline->mailing->lane->job->size;
}

static uint64_t divide_up(uint64_t size, uint64_t parts)
{
    return (size + parts - 1) / parts;
}

/* ---- Which bytes a segment is ---- */

struct segment {
    uint8_t *bytes;
    size_t size;
    bool is_combined;
};

/* Those of an allreduce differ by one value at most. */
static uint64_t start_of_block(const struct ppi_pipeline *pipeline, uint64_t block)
{
    const struct ppi_terms *terms = terms_of(pipeline);
    if (terms->kind != PPI_ALLREDUCE)
        return block * terms->size;
    const uint64_t values = terms->size / PPI_VALUE_SIZE, ranks = ranks_of(pipeline);
    return (block * (values / ranks) + ppi_min(block, values % ranks)) * PPI_VALUE_SIZE;
}

static struct segment segment_of(const struct ppi_pipeline *pipeline, int sender, uint64_t number)
{
    const uint64_t kind = terms_of(pipeline)->kind, ranks = ranks_of(pipeline);
    const uint64_t step = number / pipeline->segments_a_step;
    const uint64_t index = number % pipeline->segments_a_step;
    const uint64_t block =
        kind == PPI_BROADCAST ? 0 : ((uint64_t)sender + 2 * ranks - step) % ranks;
    const uint64_t start = start_of_block(pipeline, block) + index * pipeline->segment_size;
    /* The last takes what is left of its block, which is never nothing. */
    const uint64_t end = index + 1 < pipeline->segments_a_step
                             ? start + pipeline->segment_size
                             : start_of_block(pipeline, block + 1);
    return (struct segment){pipeline->data + start, end - start,
                            kind == PPI_ALLREDUCE && step < ranks - 1};
}

static void plan(struct ppi_pipeline *pipeline)
{
    const struct ppi_terms *terms = terms_of(pipeline);
    const uint64_t ranks = ranks_of(pipeline);
    const uint64_t smallest_block =
        start_of_block(pipeline, terms->kind == PPI_BROADCAST ? 1 : ranks) -
        start_of_block(pipeline, terms->kind == PPI_BROADCAST ? 0 : ranks - 1);
    uint64_t usual = terms->kind == PPI_ALLREDUCE ? REDUCED_SEGMENT : COPIED_SEGMENT;
    /* The first segment of a broadcast takes no longer to reach the end than the rest to follow. */
    if (terms->kind == PPI_BROADCAST)
        usual = ppi_min(usual, ppi_round_up(divide_up(terms->size, ranks - 1), PPI_FRAME_SIZE));
    pipeline->segment_size = usual;
    /* A short rest goes with the segment before it. */
    pipeline->segments_a_step = ppi_max(1, (smallest_block + usual / 2) / usual);

    if (terms->kind == PPI_BROADCAST) {
        const bool is_root = pipeline->mailing->lane->job->rank == (int)terms->root;
        const bool is_last = pipeline->right->rank == (int)terms->root;
        pipeline->to_send = is_last ? 0 : pipeline->segments_a_step;
        pipeline->to_receive = is_root ? 0 : pipeline->segments_a_step;
        pipeline->head_start = is_root ? pipeline->to_send : 0;
    } else {
        const uint64_t steps = (ranks - 1) * (terms->kind == PPI_ALLREDUCE ? 2 : 1);
        pipeline->to_send = pipeline->to_receive = steps * pipeline->segments_a_step;
        pipeline->head_start = pipeline->segments_a_step;
    }
}

/* ---- Receiving ---- */

static void *place(struct ppi_addressee *addressee, const pp_parcel *parcel)
{
    struct ppi_pipeline *pipeline = PPI_OWNER(addressee, struct ppi_pipeline, addressee);
    pp_port *lane = pipeline->mailing->lane;
    struct ppi_peer *peer = lane->peers[parcel->source];
    const struct ppi_envelope *envelope = parcel->data;
    struct segment segment = {0};
    if (peer == pipeline->left && envelope->kind == PPI_LETTER_SEGMENT &&
        envelope->tag == pipeline->mailing->envelope.tag &&
        envelope->segment < pipeline->to_receive &&
        pipeline->progress[envelope->segment] == AWAITED)
        segment = segment_of(pipeline, peer->rank, envelope->segment);
    if (!segment.bytes || segment.size != parcel->chunks[0].size) {
        ppi_mail_fail_malformed(peer);
        return NULL;
    }
    pipeline->progress[envelope->segment] = PLACED;
    void *landing = segment.is_combined ? ppi_pool_take(&lane->pool, segment.size) : segment.bytes;
    if (!landing)
        ppi_peer_lose_for_memory(peer);
    return landing;
}

static void take(struct ppi_addressee *addressee, const pp_parcel *parcel)
{
    struct ppi_pipeline *pipeline = PPI_OWNER(addressee, struct ppi_pipeline, addressee);
    const uint64_t number = ((const struct ppi_envelope *)parcel->data)->segment;
    const struct segment segment = segment_of(pipeline, parcel->source, number);
    if (parcel->status == PP_OK) {
        if (segment.is_combined)
            ppi_reduce(terms_of(pipeline), segment.bytes, parcel->context, segment.size);
        pipeline->progress[number] = LANDED;
        pipeline->received++;
    }
    if (segment.is_combined)
        ppi_pool_give(&pipeline->mailing->lane->pool, parcel->context, segment.size);
}

/* ---- Sending ---- */

static bool may_send(const struct ppi_pipeline *pipeline)
{
    const uint64_t next = pipeline->sent;
    /* A pushed segment is a copy, so the one before must have left. */
    return next < pipeline->to_send &&
           (next < pipeline->head_start ||
            pipeline->progress[next - pipeline->head_start] == LANDED) &&
           pipeline->mailing->lane->mailbox.under_way < MOST_UNDER_WAY &&
           !ppi_is_before(pipeline->right->outbox.spent, pipeline->last_cost);
}

static pp_status send_next(struct ppi_pipeline *pipeline)
{
    const struct ppi_mailing *mailing = pipeline->mailing;
    const struct ppi_envelope envelope = {
        .tag = mailing->envelope.tag, .kind = PPI_LETTER_SEGMENT, .segment = pipeline->sent};
    const struct segment segment = segment_of(pipeline, mailing->lane->job->rank, pipeline->sent);
    pp_status status =
        ppi_mail_post_segment(pipeline->right, &envelope, (pp_chunk){segment.bytes, segment.size});
    pipeline->last_cost = pipeline->right->outbox.queued;
    if (++pipeline->sent == pipeline->to_send)
        ppi_flush_begin(pipeline->right);
    return status;
}

/* ---- The whole ---- */

pp_status ppi_pipeline_open(struct ppi_pipeline *pipeline, const struct ppi_mailing *mailing,
                            void *data)
{
    pp_port *lane = mailing->lane;
    const int rank = lane->job->rank, ranks = lane->job->size;
    *pipeline = (struct ppi_pipeline){.addressee = {place, take}, .mailing = mailing, .data = data};
    pp_status status = ppi_mail_reach(lane, (rank + ranks - 1) % ranks, &pipeline->left);
    if (status == PP_OK)
        status = ppi_mail_reach(lane, (rank + 1) % ranks, &pipeline->right);
    if (status != PP_OK)
        return status;
    plan(pipeline);
    pipeline->progress = ppi_pool_take(&lane->pool, pipeline->to_receive);
    if (!pipeline->progress)
        return ppi_out_of_memory("a collective's list of segments");
    memset(pipeline->progress, AWAITED, pipeline->to_receive);
    lane->mailbox.addressee = &pipeline->addressee;
    return PP_OK;
}

static bool is_finished(const struct ppi_pipeline *pipeline)
{
    return pipeline->sent == pipeline->to_send && pipeline->received == pipeline->to_receive &&
           pipeline->mailing->lane->mailbox.under_way == 0 &&
           ppi_outbox_is_drained(pipeline->left) && ppi_outbox_is_drained(pipeline->right);
}

/* A neighbour that ends after it has done its part is no failure. */
static const struct ppi_peer *missed_neighbour(const struct ppi_pipeline *pipeline)
{
    if (pipeline->received < pipeline->to_receive && ppi_mail_is_gone(pipeline->left))
        return pipeline->left;
    const bool has_more = pipeline->sent < pipeline->to_send ||
                          ppi_is_before(pipeline->right->outbox.spent, pipeline->last_cost);
    return has_more && ppi_mail_is_gone(pipeline->right) ? pipeline->right : NULL;
}

static bool has_news(void *context)
{
    const struct ppi_pipeline *pipeline = context;
    return may_send(pipeline) || is_finished(pipeline) || missed_neighbour(pipeline) ||
           ppi_mail_is_off(pipeline->mailing);
}

pp_status ppi_pipeline_run(struct ppi_pipeline *pipeline)
{
    pipeline->last_cost = pipeline->right->outbox.spent;
    for (;;) {
        ppi_block(pipeline->mailing->lane, has_news, pipeline);
        const struct ppi_peer *missed = missed_neighbour(pipeline);
        pp_status status = missed ? ppi_mail_fail_gone(missed) : ppi_mail_check(pipeline->mailing);
        if (status == PP_OK && may_send(pipeline))
            status = send_next(pipeline);
        if (status != PP_OK || is_finished(pipeline))
            return status;
    }
}

static bool has_mail_in_transit(const struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_arrival, arrival, &peer->unordered)
        if (arrival->action->id == PPI_MAIL)
            return true;
    return false;
}

/* The left may offer segments until it has given up too, and the right takes ours likewise. */
static bool is_still(void *context)
{
    const struct ppi_pipeline *pipeline = context;
    const pp_port *lane = pipeline->mailing->lane;
    const struct ppi_peer *left = pipeline->left;
    const bool no_more_come = pipeline->received == pipeline->to_receive ||
                              ppi_mail_is_gone(left) || ppi_mail_notice_from(lane, left->rank);
    return no_more_come && !has_mail_in_transit(left) && ppi_outbox_is_drained(left) &&
           (pipeline->sent == 0 || lane->mailbox.under_way == 0);
}

void ppi_pipeline_abandon(struct ppi_pipeline *pipeline)
{
    ppi_block(pipeline->mailing->lane, is_still, pipeline);
}

void ppi_pipeline_close(struct ppi_pipeline *pipeline)
{
    pp_port *lane = pipeline->mailing->lane;
    lane->mailbox.addressee = NULL;
    ppi_pool_give(&lane->pool, pipeline->progress, pipeline->to_receive);
}
