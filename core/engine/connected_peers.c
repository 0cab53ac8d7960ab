/* Takes a lane's peers of one connection through the connection's life, and has pp_disconnect.
 *
 * Each lane reviews its own part, in the background if the program is not polling that lane. It
 * delivers what it has, closes its links, runs the callbacks, and frees its peers. A lane reports
 * the end to the program only once every lane has closed its links, because until then the peer
 * may touch the program's memory.
 *
 * pp_disconnect on a rank of the job makes a connection that is leaving from the start. The lanes
 * lend it their peers, and keep them afterwards. */
#include "core/engine/connected_peers.h"

#include <stdlib.h>

#include "core/engine/leaving.h"
#include "core/engine/loss_handling.h"
#include "core/engine/peer_life_cycle.h"
#include "core/link/peer_loss.h"
#include "core/link/routes/link_setup.h"
#include "core/link/routes/route.h"
#include "core/state/lost_ranks.h"
#include "core/state/threads/completion.h"
#include "core/state/threads/lock.h"
#include "core/state/threads/work_item.h"

/* Most waits end within a few progress rounds. Later checks come once in CHECK_INTERVAL, and a peer
 * that is only held, as by a kept call, is checked once in HELD_INTERVAL. */
enum { QUICK_CHECKS = 32 };
#define CHECK_INTERVAL PPI_MILLISECOND
#define HELD_INTERVAL PPI_SECOND

/* What a lane's part waits for. */
enum wait { NOTHING_LEFT, A_CHANGE, THE_PEER, THE_PROGRAM, A_HOLDER };

/* ---- Beginning ---- */

/* The caller makes the first link at once, because the other end may be unable to connect to it. */
static bool announce(pp_port *lane, struct ppi_connection *connection)
{
    struct ppi_peer *peer;
    if (connection->is_caller && connection->state == PPI_CONNECTED)
        ppi_peer_connect(lane, connection->number, &peer);
    if (ppi_is_postponing(lane))
        return false;
    ppi_begin_callback(lane);
    connection->announce(lane, connection->number, connection->user);
    ppi_end_callback(lane);
    lane->events++;
    ppi_connection_note_announced(connection);
    return true;
}

/* ---- Leaving ---- */

static void lend_rank(pp_port *lane, struct ppi_connection_lane *part)
{
    struct ppi_peer *peer = lane->peers[part->connection->number];
    if (peer && ppi_list_is_empty(&part->peers))
        ppi_list_append(&part->peers, &peer->connection_node);
}

static enum wait leave(pp_port *lane, struct ppi_connection_lane *part)
{
    bool is_delivered = true;
    PPI_EACH_BY (struct ppi_peer, peer, &part->peers, connection_node)
        is_delivered &= ppi_deliver_before_leaving(peer);
    if (!is_delivered && ppi_now(lane) < part->connection->deadline)
        return THE_PEER;
    if (!is_delivered)
        ppi_connections_note_undelivered(lane->job);
    ppi_connection_note_delivered(part);
    return A_CHANGE;
}

/* ---- Ending ---- */

/* A rank on this host may have been stopped in the middle of a copy, which nothing can prevent. */
static bool is_in_our_memory(const struct ppi_peer *peer)
{
    struct ppi_rail *rail = ppi_route_count(peer) > 0 ? ppi_main_rail(peer) : NULL;
    return rail && rail->local_memory && rail->local_memory->is_copying(rail, NULL, SIZE_MAX);
}

/* The news of a loss may have overtaken the peer's last parcels, so those are read first, unless
 * the program wants no more of the peer. Returns whether the peer's links are closed. */
static bool close_links(struct ppi_peer *peer, const struct ppi_connection_lane *part)
{
    const struct ppi_connection *connection = part->connection;
    const char *reason = ppi_connection_reason(connection);
    if (peer->connection)
        ppi_tell_of_leaving(peer);
    if (peer->state < PPI_PEER_DRAINING)
        ppi_peer_begin_draining(peer, reason);
    if (connection->is_dismissed)
        ppi_peer_cut_off(peer, reason);
    else if (!ppi_peer_is_still_draining(peer, part->ended_at, part->checks))
        ppi_peer_lose_locally(peer, reason);
    if (ppi_peer_is_lost(peer))
        ppi_routes_progress(peer);
    return ppi_peer_is_lost(peer) && !is_in_our_memory(peer);
}

static bool has_completion(const struct ppi_peer *peer)
{
    PPI_EACH (const struct ppi_completion, completion, &peer->lane->completions)
        if (completion->peer == peer)
            return true;
    return false;
}

static bool has_callbacks_left(const struct ppi_connection_lane *part)
{
    PPI_EACH_BY (struct ppi_peer, peer, &part->peers, connection_node)
        if (ppi_peer_has_callbacks_left(peer) || peer->postponed_inputs > 0 || has_completion(peer))
            return true;
    return false;
}

/* Returns false if there is a callback to run, and this round may run none. */
static bool report_end(pp_port *lane, struct ppi_connection_lane *part)
{
    struct ppi_connection *connection = part->connection;
    const bool is_loss_due = lane->index == 0 && connection->is_loss_due &&
                             !connection->is_dismissed && lane->job->losses.handler;
    if (ppi_is_postponing(lane))
        return !is_loss_due && !ppi_connection_has_disconnect(part);
    if (is_loss_due) {
        connection->is_loss_due = false;
        ppi_connection_fail(lane->job, connection->number);
        ppi_run_loss_handler(lane, connection->number);
    }
    for (struct ppi_disconnect *request; (request = ppi_connection_take_disconnect(part));) {
        ppi_run_done(lane, request->done, PP_OK);
        free(request);
    }
    return true;
}

static void expel(struct ppi_job *job, const struct ppi_connection *connection)
{
    if (job->expel && job->phase == PPI_RUNNING)
        job->expel(job->bootstrap, connection->number);
    ppi_mark_rank_departed(job, connection->number, ppi_connection_reason(connection));
}

static enum wait finish(pp_port *lane, struct ppi_connection_lane *part)
{
    if (part->ended_at == 0) {
        part->ended_at = ppi_now(lane) | 1;
        part->checks = 0;
        if (ppi_is_of_rank(part->connection))
            expel(lane->job, part->connection);
    }
    bool are_closed = true;
    PPI_EACH_BY (struct ppi_peer, peer, &part->peers, connection_node)
        are_closed &= close_links(peer, part);
    if (!are_closed)
        return THE_PEER;
    ppi_connection_note_links_closed(part);
    if (!part->connection->is_announced || part->connection->linked_lanes > 0)
        return A_CHANGE;
    if (has_callbacks_left(part) || !report_end(lane, part))
        return THE_PROGRAM;
    if (ppi_is_of_rank(part->connection))
        ppi_list_pop(&part->peers);
    /* ppi_job_cut_off frees the peers itself, whoever holds them. */
    if (lane->job->is_cut_off)
        return NOTHING_LEFT;
    PPI_EACH_BY (struct ppi_peer, peer, &part->peers, connection_node)
        if (peer->holds == 0)
            ppi_peer_free(peer);
    return ppi_list_is_empty(&part->peers) ? NOTHING_LEFT : A_HOLDER;
}

/* ---- The review ---- */

static void review(pp_port *lane, struct ppi_connection_lane *part);

static void review_again(pp_port *lane, struct ppi_timer *timer)
{
    review(lane, PPI_OWNER(timer, struct ppi_connection_lane, timer));
}

static void check_later(pp_port *lane, struct ppi_connection_lane *part, enum wait wait)
{
    const bool is_quick = ++part->checks <= QUICK_CHECKS;
    const bool is_long = wait == A_HOLDER && part->checks > HELD_INTERVAL / CHECK_INTERVAL;
    ppi_timer_init(&part->timer, review_again);
    part->timer.runs_in_background = wait != THE_PROGRAM;
    ppi_timer_set(&lane->timers, &part->timer,
                  is_quick ? 0 : ppi_now(lane) + (is_long ? HELD_INTERVAL : CHECK_INTERVAL));
    lane->timers_due |= is_quick;
}

static void review(pp_port *lane, struct ppi_connection_lane *part)
{
    struct ppi_connection *connection = part->connection;
    ppi_timer_cancel(&lane->timers, &part->timer);
    enum wait wait = A_CHANGE;
    if (ppi_is_of_rank(connection))
        lend_rank(lane, part);
    const bool awaits_announcement = lane == connection->announcing_lane &&
                                     !connection->is_announced && !announce(lane, connection);
    PPI_EACH_BY (struct ppi_peer, peer, &part->peers, connection_node)
        if (peer->is_early && connection->is_announced)
            ppi_peer_admit(peer);
    if (connection->state == PPI_LEAVING)
        wait = leave(lane, part);
    if (connection->state == PPI_ENDED)
        wait = finish(lane, part);
    if (awaits_announcement && wait == A_CHANGE)
        wait = THE_PROGRAM;

    if (wait == NOTHING_LEFT)
        ppi_connection_retire(part);
    else if (wait != A_CHANGE)
        check_later(lane, part, wait);
}

void ppi_connected_peers_review(pp_port *lane, struct ppi_work_item *item)
{
    struct ppi_connection_lane *part = PPI_OWNER(item, struct ppi_connection_lane, item);
    ppi_connection_note_review(part);
    review(lane, part);
}

/* ---- pp_disconnect ---- */

/* The `done` of a pp_disconnect whose peer is long gone. */
struct late_done {
    struct ppi_work_item item;
    pp_done done;
};

static void run_late_done(pp_port *lane, struct ppi_work_item *item)
{
    struct late_done *late = PPI_OWNER(item, struct late_done, item);
    ppi_run_done(lane, late->done, PP_OK);
    free(late);
}

static pp_status disconnect(pp_port *lane, int number, uint64_t deadline, pp_done done)
{
    struct ppi_disconnect *request = done.call ? malloc(sizeof *request) : NULL;
    if (done.call && !request)
        return ppi_out_of_memory("a completion");
    if (request)
        *request = (struct ppi_disconnect){.lane = lane, .done = done};
    struct ppi_job *job = lane->job;
    if (number < job->size && !ppi_connection_to_rank(job, number)) {
        free(request);
        return ppi_out_of_memory("a connection");
    }
    if (number < job->size)
        ppi_lost_ranks_excuse(job->losses.table, number);
    if (ppi_connection_leave(job, number, deadline, request)) {
        /* Another lane refuses new work only once it has heard, but this lane does so at once. */
        struct ppi_peer *peer = ppi_peer_find(lane, number);
        if (peer)
            ppi_deliver_before_leaving(peer);
        return PP_OK; // NOLINT(clang-analyzer-unix.Malloc): the connection has the request.
    }
    free(request);
    if (!done.call)
        return PP_OK;
    struct late_done *late = malloc(sizeof *late);
    if (!late)
        return ppi_out_of_memory("a completion");
    *late = (struct late_done){{.run = run_late_done}, done};
    ppi_work_item_post(lane, &late->item);
    return PP_OK;
}

pp_status pp_disconnect(pp_port *port, int peer, int timeout_ms, pp_done done)
{
    const pp_status status = ppi_require_phase(port, PPI_RUNNING, "pp_disconnect");
    if (status != PP_OK)
        return status;
    if (timeout_ms < -1)
        return ppi_fail(PP_ERR_ARGUMENT, "pp_disconnect: the timeout is %d; use -1 for none",
                        timeout_ms);
    const struct ppi_job *job = port->job;
    if (peer < 0 || peer == job->rank || (peer >= job->size && !ppi_was_connected(job, peer)))
        return ppi_fail(PP_ERR_ARGUMENT,
                        "pp_disconnect: %d is neither another rank nor a connected peer", peer);
    ppi_lock(port);
    const uint64_t deadline =
        timeout_ms < 0 ? PPI_NEVER : ppi_now(port) + (uint64_t)timeout_ms * PPI_MILLISECOND;
    return ppi_unlock_with(port, disconnect(port, peer, deadline, done));
}
