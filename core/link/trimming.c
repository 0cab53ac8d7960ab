/* Asks each peer that has gone idle for an acknowledgement. Once that has come, gives the lane's
 * spare frames back to the system. */
#include "core/link/trimming.h"

#include "base/units.h"
#include "core/link/outbox.h"

#define INTERVAL (100 * PPI_MILLISECOND)

static void schedule_check(pp_port *lane)
{
    if (!ppi_timer_is_set(&lane->trimming.timer))
        ppi_timer_set(&lane->timers, &lane->trimming.timer, ppi_now(lane) + INTERVAL);
}

static void note_idle(struct ppi_peer *peer)
{
    ppi_trimming_forget(peer);
    peer->trimming.has_asked =
        ppi_outbox_awaits_ack(&peer->outbox) && ppi_peer_is_active(peer) && !peer->goodbyes;
    if (peer->trimming.has_asked)
        ppi_outbox_add_control(peer, &(struct ppi_control){.kind = PPI_CONTROL_ACK_REQUEST});
    else
        peer->lane->trimming.gone_idle++;
}

static void check(pp_port *lane, struct ppi_timer *timer)
{
    (void)timer;
    if (lane->trimming.gone_idle > 0)
        ppi_pool_trim(&lane->pool);
    lane->trimming.gone_idle = 0;
    PPI_EACH_BY (struct ppi_peer, peer, &lane->trimming.peers, trimming.node) {
        if (!peer->trimming.has_sent)
            note_idle(peer);
        peer->trimming.has_sent = false;
    }
    if (lane->trimming.gone_idle > 0 || !ppi_list_is_empty(&lane->trimming.peers))
        schedule_check(lane);
}

void ppi_trimming_init(struct ppi_trimming *trimming)
{
    ppi_list_init(&trimming->peers);
    ppi_timer_init(&trimming->timer, check);
}

void ppi_trimming_add(struct ppi_peer *peer)
{
    /* This peer will use the frames that an idle one has left. */
    peer->lane->trimming.gone_idle -= peer->lane->trimming.gone_idle > 0;
    peer->trimming.has_asked = false;
    ppi_list_append(&peer->lane->trimming.peers, &peer->trimming.node);
    schedule_check(peer->lane);
}

void ppi_trimming_note_all_acknowledged(struct ppi_peer *peer)
{
    if (!peer->trimming.has_asked)
        return;
    peer->trimming.has_asked = false;
    peer->lane->trimming.gone_idle++;
    schedule_check(peer->lane);
}
