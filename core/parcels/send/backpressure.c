/* Makes a sender wait for one peer, without ending its bursts to the other peers.
 *
 * A progress round normally sends every open frame. One peer that lacked credit would then cut
 * short the frames to all other peers. Short frames use up credits too, and soon every parcel would
 * leave alone. */
#include "core/parcels/send/backpressure.h"

#include "base/units.h"
#include "core/link/burst.h"
#include "core/link/client_watch.h"

/* The longest that an open frame is delayed. The awaited peer may itself be waiting for a rank
 * whose parcels are in that frame. */
#define LONGEST_DELAY PPI_MILLISECOND

static void stop_delaying(pp_port *lane, struct ppi_timer *timer)
{
    ppi_timer_cancel(&lane->timers, timer);
    lane->backpressure.cause = NULL;
    ppi_list_splice(&lane->scheduled, &lane->backpressure.delayed);
}

void ppi_backpressure_init(struct ppi_backpressure *backpressure)
{
    ppi_list_init(&backpressure->delayed);
    ppi_timer_init(&backpressure->timer, stop_delaying);
}

bool ppi_backpressure_delays_flush(struct ppi_peer *peer)
{
    pp_port *lane = peer->lane;
    struct ppi_backpressure *backpressure = &lane->backpressure;
    /* A few parcels are not a stream, and may be a handler's answers, so they leave now. */
    if (!backpressure->cause || backpressure->cause == peer || ppi_burst_is_new(&peer->burst))
        return false;
    ppi_list_add_once(&backpressure->delayed, &peer->work_node);
    if (!ppi_timer_is_set(&backpressure->timer))
        ppi_timer_set(&lane->timers, &backpressure->timer, ppi_now(lane) + LONGEST_DELAY);
    return true;
}

/* A position in a peer's outbox, as the total cost of the frames before it. */
struct mark {
    struct ppi_peer *peer;
    uint32_t cost;
};

static bool has_left(const struct mark *mark)
{
    return ppi_outbox_has_departed(&mark->peer->outbox, mark->cost);
}

static bool has_left_or_never_will(void *context)
{
    const struct mark *mark = context;
    return has_left(mark) || ppi_peer_is_lost(mark->peer);
}

static pp_status await_departure(struct ppi_peer *peer, uint32_t slack, const char *caller)
{
    struct mark mark = {peer, ppi_outbox_queued(&peer->outbox) - slack};
    ppi_block_on_peer(peer, caller, has_left_or_never_will, &mark);
    return has_left(&mark) ? PP_OK : ppi_peer_fail(peer);
}

static pp_status wait_or_progress(struct ppi_peer *peer, const char *caller)
{
    if (ppi_outbox_is_backed_up(&peer->outbox))
        return await_departure(peer, PPI_SLACK_FRAMES / 2, caller);
    /* The link or the credit may have come already, unseen by a program that only sends. */
    peer->lane->upcalls->progress(peer->lane);
    return PP_OK;
}

pp_status ppi_backpressure_apply(struct ppi_peer *peer, const char *caller)
{
    pp_port *lane = peer->lane;
    if (ppi_running_lane)
        return PP_OK;
    /* On a shared lane, a round may be another thread's pp_progress, which promises to send every
     * frame. */
    if (lane->is_shared)
        return wait_or_progress(peer, caller);
    lane->backpressure.cause = peer;
    const uint64_t burst = ppi_burst_suspend(lane);
    const pp_status status = wait_or_progress(peer, caller);
    ppi_burst_resume(lane, burst);
    stop_delaying(lane, &lane->backpressure.timer);
    return status;
}
