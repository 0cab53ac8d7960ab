/*
 * Four-counter termination detection among the survivors of a loss, over a tree of those ranks.
 *
 * In each round, the counts are summed up the tree in COUNT messages. The root ends the detection
 * if two sums in a row balance and agree, and otherwise sends RECOUNT down the tree.
 *
 * The tree follows from the set of ranks that are gone, which means lost or closed. A rank that
 * learns of another loss starts again, and accepts a count only from a neighbour whose set has the
 * same hash. The failure detector gives all ranks the same set in the end. No rank adopts a
 * neighbour's set here, because that neighbour may itself be about to be expelled.
 *
 * Counting parcels for each peer would slow every send. Credits are counted for each peer already,
 * so the rounds sum credits. The rounds use control messages, which cost no credit.
 */
#include "core/engine/survivors.h"

#include "core/engine/quiesce.h"
#include "core/link/outbox.h"
#include "core/link/routes/link_setup.h"
#include "core/state/lost_ranks.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/wait.h"

enum { FAN_OUT = 8 };

struct tree {
    pp_port *lane;
    uint32_t gone, hash, round;
    struct ppi_peer *parent; /* NULL at the root. */
    struct ppi_peer *children[FAN_OUT];
    int child_count;
    unsigned stalled_rounds;
};

void ppi_survivors_take_count(struct ppi_peer *peer, const struct ppi_control *control)
{
    *(control->kind == PPI_CONTROL_COUNT ? &peer->termination.count : &peer->termination.recount) =
        (struct ppi_traffic_count){control->tree, control->round, control->sent, control->received};
}

/* The hash does not depend on the order of the losses, and is never 0. */
static uint32_t hash_of_gone(const struct ppi_job *job, uint32_t gone)
{
    uint32_t sum = 0;
    for (uint32_t i = 0; i < gone; i++)
        sum += (uint32_t)ppi_mix(0, (uint64_t)ppi_gone_rank(job, i));
    return sum ? sum : 1;
}

/* Lays out the survivors as a heap, in the order of their ranks. If more ranks are lost meanwhile,
 * the tree is wrong, and its first round is abandoned. Returns false if memory has run out. */
static bool build_tree(struct tree *tree, uint32_t gone)
{
    const struct ppi_job *job = tree->lane->job;
    *tree = (struct tree){tree->lane, .gone = gone, .hash = hash_of_gone(job, gone)};
    int our_position = 0;
    for (int rank = 0; rank < job->rank; rank++)
        our_position += !ppi_is_gone(job, rank);
    for (int rank = 0, position = 0; rank < job->size; rank++) {
        if (ppi_is_gone(job, rank))
            continue;
        bool is_parent = our_position > 0 && position == (our_position - 1) / FAN_OUT;
        bool is_child = position > 0 && our_position == (position - 1) / FAN_OUT;
        position++;
        if (rank == job->rank || !(is_parent || is_child))
            continue;
        struct ppi_peer *peer = NULL;
        ppi_peer_connect(tree->lane, rank, &peer);
        if (!peer)
            return false;
        *(is_parent ? &tree->parent : &tree->children[tree->child_count++]) = peer;
    }
    return true;
}

/* A rank says goodbye only once it knows that termination was detected. */
static bool has_terminated(const struct tree *tree)
{
    for (int i = 0; i < tree->child_count; i++)
        if (tree->children[i]->goodbyes & PPI_GOODBYE_RECEIVED)
            return true;
    return tree->parent && tree->parent->goodbyes & PPI_GOODBYE_RECEIVED;
}

static bool is_abandoned(const struct tree *tree)
{
    return has_terminated(tree) || ppi_is_interrupted(tree->lane->job->close_interrupt) ||
           ppi_gone_count(tree->lane->job) != tree->gone;
}

static bool is_current(const struct tree *tree, const struct ppi_traffic_count *count)
{
    return count->tree == tree->hash && count->round == tree->round;
}

static bool have_children_counted(void *context)
{
    const struct tree *tree = context;
    for (int i = 0; i < tree->child_count; i++)
        if (!is_current(tree, &tree->children[i]->termination.count))
            return is_abandoned(tree);
    return true;
}

static bool has_parent_answered(void *context)
{
    const struct tree *tree = context;
    return is_current(tree, &tree->parent->termination.recount) || is_abandoned(tree);
}

static void send_count(const struct tree *tree, struct ppi_peer *peer, enum ppi_control_kind kind,
                       const struct ppi_traffic_count *count)
{
    const struct ppi_control control = {.kind = (uint16_t)kind,
                                        .tree = tree->hash,
                                        .round = tree->round,
                                        .sent = count->sent,
                                        .received = count->received};
    ppi_outbox_add_control(peer, &control);
}

/* Adds the subtree's counts to this rank's. Returns false if the round was abandoned. */
static bool gather(struct tree *tree, struct ppi_traffic_count *count)
{
    pp_port *lane = tree->lane;
    ppi_block_on_all_lanes(lane, (struct ppi_wait_reason){"pp_close", NULL}, have_children_counted,
                           tree);
    if (is_abandoned(tree))
        return false;
    for (int i = 0; i < tree->child_count; i++) {
        count->sent += tree->children[i]->termination.count.sent;
        count->received += tree->children[i]->termination.count.received;
    }
    if (!tree->parent)
        return true;
    send_count(tree, tree->parent, PPI_CONTROL_COUNT, count);
    ppi_block_on_all_lanes(lane, (struct ppi_wait_reason){"pp_close", tree->parent},
                           has_parent_answered, tree);
    return !is_abandoned(tree);
}

/* Returns whether termination was detected. `earlier` is the previous round's count. */
static bool run_round(struct tree *tree, struct ppi_traffic_count count,
                      struct ppi_traffic_count *earlier)
{
    if (!gather(tree, &count))
        return has_terminated(tree);
    if (!tree->parent && tree->round > 0 && count.sent == earlier->received &&
        count.received == earlier->received)
        return true;
    if (!tree->parent)
        ppi_pace_waves(tree->lane, &tree->stalled_rounds, count.received != earlier->received);
    for (int i = 0; i < tree->child_count; i++)
        send_count(tree, tree->children[i], PPI_CONTROL_RECOUNT, &count);
    *earlier = count;
    tree->round++;
    return false;
}

bool ppi_survivors_quiesce(struct ppi_job *job)
{
    assert(job->is_in_close);
    struct tree tree = {job->lanes[0], .gone = UINT32_MAX};
    struct ppi_traffic_count earlier = {0};
    job->losses.is_leaving = true;
    for (bool has_ended = false; !has_ended;) {
        const uint32_t gone = ppi_gone_count(job);
        const struct ppi_traffic_count count = ppi_count_when_idle(job);
        ppi_lock(tree.lane);
        const bool has_tree = gone == tree.gone || build_tree(&tree, gone);
        has_ended = has_tree && run_round(&tree, count, &earlier);
        ppi_unlock(tree.lane);
        if (!has_tree || ppi_is_interrupted(job->close_interrupt))
            return false;
    }
    return true;
}
