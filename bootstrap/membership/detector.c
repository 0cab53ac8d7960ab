/* Keeps the lifelines open. A broken lifeline proves nothing, so the detector connects again. If
 * the rank's port is closed, the rank's process has ended. If its host is silent, outage.c decides.
 */
#include "bootstrap/membership/detector.h"

#include <stdlib.h>

#include "bootstrap/membership/arbitration.h"
#include "bootstrap/membership/loss_notices.h"
#include "bootstrap/membership/neighbours.h"
#include "bootstrap/membership/outage.h"
#include "bootstrap/membership/partition.h"
#include "bootstrap/membership/shutdown.h"

/* How long a lifeline that is no edge of the tree stays open after it was last wanted. */
#define TEMPORARY_LIFELINE_LINGER (2 * PPI_SECOND)
#define RETRY_INTERVAL (100 * PPI_MILLISECOND)
/* A caller that wakes later than this after its alarm is taken to have been stopped. */
#define MAX_WAKE_DELAY (250 * PPI_MILLISECOND)

enum { KEEPALIVES_PER_TIMEOUT = 10, MAX_KEEPALIVE_SECONDS = 60 };

struct ppi_detector *ppi_detector_create(const struct ppi_detector_config *config)
{
    struct ppi_detector *detector = calloc(1, sizeof *detector + (size_t)config->size);
    if (!detector)
        return NULL;
    detector->config = *config;
    detector->alarm = PPI_NEVER;
    /* The kernel takes the interval in whole seconds. */
    const uint64_t seconds = config->peer_timeout / KEEPALIVES_PER_TIMEOUT / PPI_SECOND;
    detector->keepalive = ppi_min(ppi_max(seconds, 1), MAX_KEEPALIVE_SECONDS) * PPI_SECOND;

    for (size_t i = 0; i < PPI_MAX_LIFELINES; i++) {
        struct ppi_lifeline *lifeline = &config->lifelines[i];
        const int rank = lifeline->state == PPI_LIFELINE_CLOSED ? PPI_NO_RANK : lifeline->rank;
        detector->neighbours[i] = (struct ppi_neighbour){
            .lifeline = lifeline, .rank = rank, .is_tree_edge = rank != PPI_NO_RANK};
        /* An allgather cannot move to a new connection. So until the last allgather, a lifeline has
         * to outlast an outage, and also TCP's backoff after the outage, which may be as long. */
        if (ppi_is_remote_rank(detector, rank))
            ppi_lifeline_keep_alive(lifeline, detector->keepalive,
                                    2 * (config->peer_timeout + detector->keepalive));
    }
    return detector;
}

void ppi_detector_free(struct ppi_detector *detector)
{
    for (size_t i = 0; detector && i < PPI_MAX_LIFELINES; i++)
        free(detector->neighbours[i].claims);
    free(detector);
}

enum ppi_detector_state ppi_detector_state(const struct ppi_detector *detector)
{
    return detector->state;
}

static bool is_active(const struct ppi_detector *detector)
{
    return detector->state != PPI_DETECTOR_IDLE && detector->state != PPI_DETECTOR_STOPPED;
}

void ppi_detector_enter(struct ppi_detector *detector, enum ppi_detector_state state)
{
    assert(state > detector->state && state != PPI_DETECTOR_STOPPED);
    if (is_active(detector) || state == PPI_DETECTOR_RUNNING)
        detector->state = state;
    else if (state == PPI_DETECTOR_IN_BARRIER)
        detector->state = PPI_DETECTOR_STOPPED;
}

static void announce_own_loss(struct ppi_detector *detector, enum ppi_loss_cause cause)
{
    detector->state = PPI_DETECTOR_IDLE;
    const struct ppi_loss_notice own = {(uint32_t)detector->config.rank, cause};
    PPI_EACH_NEIGHBOUR (each, detector) {
        if (each->rank == PPI_NO_RANK || ppi_is_declared_lost(detector, each->rank))
            continue;
        /* Earlier losses go first, so that the other ranks name the cause of this failure. */
        ppi_loss_notices_send(detector, each);
        ppi_lifeline_send(each->lifeline, PPI_BOOT_LOSSES, &own, sizeof own);
    }
}

void ppi_detector_fail_start(struct ppi_detector *detector)
{
    announce_own_loss(detector, PPI_LOSS_START_FAILED);
}

void ppi_detector_leave(struct ppi_detector *detector)
{
    if (is_active(detector))
        announce_own_loss(detector, PPI_LOSS_LEFT);
}

void ppi_detector_expel(struct ppi_detector *detector, int rank)
{
    if (is_active(detector))
        ppi_declare_lost(detector, rank, PPI_LOSS_DISCONNECTED);
}

void ppi_detector_suspect(struct ppi_detector *detector, int rank)
{
    if (is_active(detector))
        ppi_neighbours_want(detector, rank);
}

void ppi_detector_accuse(struct ppi_detector *detector, int rank, bool is_own_fault)
{
    if (is_active(detector) && rank != detector->config.rank)
        ppi_dispute_open(detector, rank, is_own_fault ? PPI_AT_FAULT : PPI_ACCUSER);
}

/* ---- Input ---- */

/* A stopped process observes nothing, so that time must not count towards any timeout. */
void ppi_detector_set_time(struct ppi_detector *detector, uint64_t clock)
{
    if (clock > detector->alarm && clock - detector->alarm > MAX_WAKE_DELAY)
        detector->time_stopped += clock - detector->alarm;
    detector->now = clock - detector->time_stopped;
}

bool ppi_detector_receive(struct ppi_detector *detector, struct ppi_lifeline *lifeline,
                          const struct ppi_message *message)
{
    struct ppi_neighbour *sender = &detector->neighbours[lifeline - detector->config.lifelines];
    struct ppi_lifeline_session *session = &sender->session;
    assert(sender->rank == lifeline->rank);
    if (message->type == PPI_BOOT_LOSSES)
        return ppi_loss_notices_receive(detector, sender, message);
    if (ppi_message_is(message, PPI_BOOT_DISPUTE, &session->blame_received, sizeof(uint32_t)))
        ppi_dispute_open(detector, sender->rank, PPI_ACCUSED);
    else if (message->type == PPI_BOOT_LOSSES_ACK)
        session->acks_awaited -= session->acks_awaited > 0;
    else if (message->type == PPI_BOOT_JOB_CLOSED)
        ppi_shutdown_finish(detector);
    else
        return ppi_message_is(message, PPI_BOOT_SUBTREE_CLOSED, &session->closed_received_epoch,
                              sizeof(uint32_t));
    return true;
}

void ppi_detector_accept(struct ppi_detector *detector, struct ppi_lifeline *accepted)
{
    const int rank = accepted->rank, own_rank = detector->config.rank;
    if (!is_active(detector) || rank < 0 || rank >= detector->config.size || rank == own_rank)
        return;
    if (ppi_is_declared_lost(detector, rank)) {
        ppi_lifeline_send(accepted, PPI_BOOT_ATTACHED, NULL, 0);
        ppi_loss_notices_tell_lost_rank(detector, accepted);
        return;
    }
    struct ppi_neighbour *neighbour = ppi_neighbour_find_or_add(detector, rank);
    /* When the requests of two ranks cross, the lower rank's request wins. */
    if (!neighbour || (neighbour->lifeline->state == PPI_LIFELINE_REQUESTED && own_rank < rank))
        return;
    ppi_lifeline_send(accepted, PPI_BOOT_ATTACHED, NULL, 0);
    ppi_neighbour_disconnect(neighbour);
    ppi_lifeline_replace(neighbour->lifeline, accepted);
    neighbour->connected_since = detector->now;
}

/* ---- Progress ---- */

/* Both ends of an edge try to open its lifeline. Either end may be the only one that knows of the
 * loss that calls for the edge, or the only one that is still alive. */
static void reconnect(struct ppi_detector *detector, struct ppi_neighbour *neighbour)
{
    struct ppi_lifeline *lifeline = neighbour->lifeline;
    if (ppi_is_declared_lost(detector, neighbour->rank) || neighbour->claim_count > 0)
        return;
    if (!neighbour->is_tree_edge && !neighbour->wanted_until) {
        ppi_neighbour_remove(neighbour);
    } else if (!ppi_lifeline_is_opening(lifeline)) {
        const bool is_remote = ppi_is_remote_rank(detector, neighbour->rank);
        ppi_neighbour_disconnect(neighbour);
        ppi_lifeline_open(lifeline, neighbour->rank, is_remote ? detector->keepalive : 0,
                          detector->now);
        neighbour->answer_due = detector->now + PPI_ACK_TIMEOUT;
    }
    if (!ppi_lifeline_is_opening(lifeline))
        return;
    const bool was_connected = ppi_lifeline_is_connected(lifeline);
    ppi_lifeline_advance(lifeline, detector->now);
    if (!was_connected || ppi_lifeline_is_up(lifeline))
        neighbour->connected_since = detector->now;
    if (ppi_lifeline_is_up(lifeline))
        neighbour->session.bypassed_epoch = 0;
    else if (lifeline->state == PPI_LIFELINE_REFUSED)
        ppi_declare_lost(detector, neighbour->rank, PPI_LOSS_EXITED);
}

static bool awaits_answer(const struct ppi_neighbour *neighbour)
{
    return ppi_lifeline_is_opening(neighbour->lifeline) || neighbour->session.acks_awaited > 0;
}

/* A temporary neighbour is bypassed only as part of the way around a tree edge. Otherwise, on a
 * slow network, every temporary lifeline would be late and call for more of them, without end. */
static bool may_need_bypass(const struct ppi_detector *detector,
                            const struct ppi_neighbour *neighbour)
{
    if (!awaits_answer(neighbour) || neighbour->session.bypassed_epoch == ppi_epoch(detector))
        return false;
    PPI_EACH_NEIGHBOUR (each, detector)
        if (each->is_tree_edge && awaits_answer(each))
            return true;
    return false;
}

/* Returns whether there is more to do at once. */
static bool progress_neighbour(struct ppi_detector *detector, struct ppi_neighbour *neighbour)
{
    struct ppi_lifeline *lifeline = neighbour->lifeline;
    struct ppi_lifeline_session *session = &neighbour->session;
    if (neighbour->wanted_until == PPI_NEVER)
        neighbour->wanted_until = detector->now + TEMPORARY_LIFELINE_LINGER;
    const bool was_up = ppi_lifeline_is_up(lifeline);
    if (!was_up)
        reconnect(detector, neighbour);
    /* The short timeout has to wait while the neighbour is slow to read the last allgather. */
    if (ppi_lifeline_is_up(lifeline) && !session->has_short_keepalive) {
        const bool is_remote = ppi_is_remote_rank(detector, neighbour->rank);
        session->has_short_keepalive = !is_remote || !ppi_lifeline_has_unsent_bytes(lifeline);
        if (is_remote && session->has_short_keepalive)
            ppi_lifeline_keep_alive(lifeline, detector->keepalive, 2 * detector->keepalive);
    }
    if (ppi_lifeline_is_up(lifeline) != was_up)
        return true;

    if (!awaits_answer(neighbour))
        session->bypassed_epoch = 0;
    if (!may_need_bypass(detector, neighbour) || detector->now < neighbour->answer_due ||
        ppi_is_declared_lost(detector, neighbour->rank))
        return false;
    session->bypassed_epoch = ppi_epoch(detector);
    ppi_neighbours_bypass(detector, neighbour->rank);
    return true;
}

/* Removes the neighbour if its temporary lifeline has expired. Returns the neighbour's next
 * deadline. */
static uint64_t expire(struct ppi_detector *detector, struct ppi_neighbour *neighbour,
                       bool is_in_outage)
{
    const bool is_temporary = neighbour->wanted_until && !neighbour->is_tree_edge;
    /* During an outage, temporary lifelines show which hosts still answer. Just after the outage,
     * their age shows partition.c which hosts were on this side. */
    if (is_temporary && is_in_outage)
        neighbour->wanted_until = detector->now + TEMPORARY_LIFELINE_LINGER;
    if (is_temporary && detector->now >= neighbour->wanted_until) {
        ppi_neighbour_remove(neighbour);
        return detector->now;
    }
    uint64_t due = is_temporary ? neighbour->wanted_until : PPI_NEVER;
    if (may_need_bypass(detector, neighbour))
        due = ppi_min(due, neighbour->answer_due);
    if (ppi_lifeline_is_opening(neighbour->lifeline))
        return ppi_min(due, neighbour->lifeline->due);
    if (!ppi_lifeline_is_up(neighbour->lifeline) || !neighbour->session.has_short_keepalive)
        return ppi_min(due, detector->now + RETRY_INTERVAL);
    return due;
}

static uint64_t run_round(struct ppi_detector *detector)
{
    uint64_t due = ppi_claims_check(detector);
    due = ppi_min(due, ppi_disputes_settle(detector));
    ppi_neighbours_repair(detector);
    PPI_EACH_NEIGHBOUR (each, detector)
        ppi_loss_notices_send(detector, each);
    ppi_shutdown_progress(detector);

    bool has_more_to_do = false;
    PPI_EACH_NEIGHBOUR (each, detector)
        if (each->rank != PPI_NO_RANK)
            has_more_to_do |= progress_neighbour(detector, each);
    const bool is_in_outage = ppi_outages_check(detector);
    PPI_EACH_NEIGHBOUR (each, detector)
        if (each->rank != PPI_NO_RANK)
            due = ppi_min(due, expire(detector, each, is_in_outage));
    if (has_more_to_do || detector->losses_repaired < ppi_declared_count(detector))
        return detector->now;
    return is_in_outage ? ppi_min(due, detector->now + RETRY_INTERVAL) : due;
}

uint64_t ppi_detector_progress(struct ppi_detector *detector)
{
    const uint64_t due = is_active(detector) ? run_round(detector) : PPI_NEVER;
    detector->alarm = due == PPI_NEVER ? PPI_NEVER : due + detector->time_stopped;
    return detector->alarm;
}

bool ppi_detector_next_loss(struct ppi_detector *detector, struct ppi_loss_notice *loss,
                            struct ppi_error *reason)
{
    if (detector->state != PPI_DETECTOR_RUNNING ||
        detector->losses_reported == detector->losses_repaired)
        return false;
    *loss = ppi_loss_notice_at(detector, detector->losses_reported++);
    ppi_loss_explain(detector, (int)loss->rank, reason);
    return true;
}
