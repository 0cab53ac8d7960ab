/* Checks at intervals whether the clients that a call waits for are taking anything. */
#include "core/link/client_watch.h"

#include "base/units.h"
#include "core/link/burst.h"
#include "core/link/peer_loss.h"
#include "core/state/threads/wait.h"

/* Checks are counted, and not time. Each follows a poll, so a lane that was itself held up in a
 * callback does not blame its clients. */
enum { CHECKS = 8 };

static uint64_t interval_of(const pp_port *lane)
{
    return lane->job->settings.peer_timeout / CHECKS;
}

static bool owes_something(const struct ppi_peer *peer)
{
    return ppi_has_unsent_frames(peer) || !ppi_outbox_is_confirmed(&peer->outbox) ||
           peer->offers.count > 0 || peer->memory.pending > 0;
}

static uint32_t earlier(uint32_t one, uint32_t other)
{
    return ppi_is_before(one, other) ? one : other;
}

/* Returns whether the client has taken anything since the last check. A transfer that advances may
 * make frames, and frames that leave await acknowledgements, so `awaited` grows to include them. */
static bool take_progress(struct ppi_peer *peer)
{
    struct ppi_client_progress *seen = &peer->client_progress;
    const struct ppi_outbox *outbox = &peer->outbox;
    const bool is_transferring = seen->has_transfer_advanced;
    if (is_transferring || !seen->waiters)
        seen->awaited.cost = ppi_outbox_queued(outbox);
    const uint32_t departed = earlier(ppi_outbox_departed(outbox), seen->awaited.cost);
    const bool is_sending = is_transferring || departed != seen->departed;
    if (is_sending || !seen->waiters)
        seen->awaited.sequence = ppi_outbox_next_sequence(outbox);
    const uint32_t acknowledged = earlier(ppi_outbox_acknowledged(outbox), seen->awaited.sequence);
    const bool has_advanced = is_sending || acknowledged != seen->acknowledged;
    seen->has_transfer_advanced = false;
    seen->departed = departed;
    seen->acknowledged = acknowledged;
    return has_advanced;
}

static void check(struct ppi_peer *peer, const char *caller, uint64_t now)
{
    struct ppi_client_progress *seen = &peer->client_progress;
    /* Several threads may be watching one client. */
    if (!ppi_is_client(peer) || ppi_peer_is_lost(peer) || now < seen->next_check)
        return;
    seen->idle_checks = !take_progress(peer) && owes_something(peer) ? seen->idle_checks + 1 : 0;
    seen->next_check = now + interval_of(peer->lane) * 3 / 4;
    if (seen->idle_checks < CHECKS)
        return;
    struct ppi_error reason;
    ppi_error_set(&reason, "it took nothing for %s while %s waited for it",
                  ppi_time_text(peer->lane->job->settings.peer_timeout).text, caller);
    ppi_peer_lose(peer, PP_ERR_PEER_LOST, reason.text);
}

static void check_watched(pp_port *lane, struct ppi_timer *timer)
{
    const struct ppi_client_watch *watch = PPI_OWNER(timer, struct ppi_client_watch, timer);
    const uint64_t now = ppi_now(lane);
    if (watch->only)
        check(watch->only, watch->caller, now);
    else
        PPI_EACH_PEER (peer, lane)
            check(peer, watch->caller, now);
    ppi_timer_set(&lane->timers, timer, now + interval_of(lane));
}

void ppi_client_watch_begin(pp_port *lane, struct ppi_client_watch *watch, struct ppi_peer *only,
                            const char *caller)
{
    ppi_timer_init(&watch->timer, check_watched);
    watch->only = only;
    watch->caller = caller;
    if (only ? ppi_is_client(only) : lane->connection_count > 0)
        ppi_timer_set(&lane->timers, &watch->timer, ppi_now(lane) + interval_of(lane));
}

void ppi_client_watch_end(pp_port *lane, struct ppi_client_watch *watch)
{
    ppi_timer_cancel(&lane->timers, &watch->timer);
}

void ppi_block_on_peer(struct ppi_peer *peer, const char *caller, bool (*is_over)(void *context),
                       void *context)
{
    pp_port *lane = peer->lane;
    struct ppi_client_watch watch;
    struct ppi_client_progress *seen = &peer->client_progress;
    /* The open frame has no cost yet, and counts as one. */
    seen->awaited = (struct ppi_traffic_position){ppi_outbox_queued(&peer->outbox) + 1,
                                                  ppi_outbox_next_sequence(&peer->outbox),
                                                  peer->offers.last_id, peer->memory.last_access};
    seen->waiters++;
    ppi_client_watch_begin(lane, &watch, peer, caller);
    ppi_block(lane, (struct ppi_wait_reason){caller, peer}, is_over, context);
    ppi_client_watch_end(lane, &watch);
    seen->waiters--;
}
