/* A peer: what one lane knows of one other rank. Each embedded record belongs to the module that
 * its definition names, and other modules go through that module's functions. */
#pragma once

#include "base/error.h"
#include "core/state/job.h"

/* An operation that was posted to a rail. It is embedded in the frame or the transfer. */
struct ppi_operation {
    void (*finish)(struct ppi_operation *operation, bool succeeded);
};

/*   ACTIVE --- the job learns of the loss ---> DRAINING --- its last frames are read ---> LOST
 *     |                                                                                    ^
 *     +--------------------------- this lane gives up on it -------------------------------+
 */
enum ppi_peer_state {
    PPI_PEER_ACTIVE,
    PPI_PEER_DRAINING, /* It takes no new work, but parcels that it has sent are still handled. */
    PPI_PEER_LOST,
};

/* Which GOODBYE messages have passed, in an orderly close. The values combine as bits. */
enum ppi_goodbyes { PPI_NO_GOODBYE, PPI_GOODBYE_SENT, PPI_GOODBYE_RECEIVED, PPI_BOTH_GOODBYES };

/* A count of traffic, in credits and in whatever else can cause a callback. The sums wrap around.
 */
struct ppi_traffic_count {
    uint32_t tree, round; /* The round of counting that it belongs to. `tree` is never 0. */
    uint32_t sent, received;
};

/* What termination detection among the survivors of a loss keeps for one peer.
 * Owner: core/engine/survivors, core/engine/quiesce, core/state/peer. */
struct ppi_termination_counts {
    uint32_t sent, received;                 /* Refusals and signals, which cost no credit. */
    struct ppi_traffic_count count, recount; /* The peer's latest COUNT and RECOUNT messages. */
};

struct ppi_peer {
    /* The fast paths use the members as far as `inbox`. */
    struct ppi_burst burst;
    const uint32_t *action_numbers; /* The peer's number for each of this rank's actions. */
    size_t small_below;             /* A body that is shorter than this goes in a record. */
    struct ppi_outbox outbox;
    struct ppi_credits credits;
    pp_port *lane;
    int rank;
    enum ppi_peer_state state;
    struct ppi_throttle throttle;
    struct ppi_inbox inbox;

    pp_status failure;       /* The status of a lost peer's work, and else PP_OK. */
    char *reason;            /* Why the peer is lost, or why the last attempt to connect failed. */
    uint32_t polls_at_drain; /* The rail's count of empty polls when the peer began to drain. */
    enum ppi_goodbyes goodbyes;

    struct ppi_list work_node, lane_node, active_node, postponed_node;
    bool needs_progress;                 /* More than its outbox needs progress. */
    bool awaits_room, awaits_reply_room; /* A pp_post or a pp_post_reply has returned PP_AGAIN. */
    unsigned postponed_inputs;
    uint64_t wake_at; /* When a stalled peer next needs progress. */

    uint64_t rendezvous_threshold;
    struct ppi_list zero_copy_sends; /* Zero-copy sends whose bytes are still the program's. */
    struct ppi_list writes; /* Writes that the peer has granted, and that are not yet posted. */
    struct ppi_offers offers;
    struct ppi_budget_use budget_use;
    struct ppi_peer_calls calls;
    struct ppi_peer_memory memory;
    struct ppi_termination_counts termination;
    struct ppi_routes routes;
    struct ppi_link_setup setup;
    struct ppi_monitor monitor;
    struct ppi_stripe_spread spread;
};

/* Makes the peer on first use. Returns NULL if memory has run out. */
static inline struct ppi_peer *ppi_peer_get(pp_port *lane, int rank)
{
    return lane->peers[rank] ? lane->peers[rank] : lane->upcalls->create_peer(lane, rank);
}

/* Iterates over the lane's peers. The body may free `peer`, but no other peer. */
#define PPI_EACH_PEER(peer, lane) PPI_EACH_BY (struct ppi_peer, peer, &(lane)->all_peers, lane_node)

/* ---- The peer's state ---- */

static inline bool ppi_peer_is_active(const struct ppi_peer *peer)
{
    return peer->state == PPI_PEER_ACTIVE;
}

static inline bool ppi_peer_is_lost(const struct ppi_peer *peer)
{
    assert((peer->state == PPI_PEER_LOST) == (peer->failure != PP_OK));
    return peer->state == PPI_PEER_LOST;
}

/* Records why the peer may be lost. Once the peer is no longer active, its reason is final. */
void ppi_peer_set_reason(struct ppi_peer *peer, const char *reason);
/* Writes the error message for a transfer to or from the peer that failed, and returns `status`. */
pp_status ppi_describe_failure(const struct ppi_peer *peer, pp_status status,
                               struct ppi_error *error);

/* Fails the program's call, because the peer is draining or lost. */
static inline pp_status ppi_peer_fail(const struct ppi_peer *peer)
{
    return ppi_describe_failure(peer, ppi_peer_is_lost(peer) ? peer->failure : PP_ERR_PEER_LOST,
                                ppi_thread_error());
}

/* ---- Scheduling ---- */

/* Has the peer's outbox make progress before the lane next sleeps. */
static inline void ppi_peer_schedule_outbox(struct ppi_peer *peer)
{
    ppi_assert_locked(peer->lane);
    ppi_list_move(&peer->lane->scheduled, &peer->work_node);
}

/* Has all of the peer's work make progress before the lane next sleeps. */
static inline void ppi_peer_schedule(struct ppi_peer *peer)
{
    peer->needs_progress = true;
    ppi_peer_schedule_outbox(peer);
}

/* Has the peer make progress in every round, and wakes a sleeper for that by `time`, which may be
 * PPI_NEVER. */
void ppi_peer_stall(struct ppi_peer *peer, uint64_t time);

/* ---- Counting messages that quiescence waits for, and that travel outside frames of parcels ----
 */

static inline void ppi_peer_count_sent(struct ppi_peer *peer)
{
    ppi_count(peer->lane, PPI_OWN_SENT, 1);
    peer->termination.sent++;
}

static inline void ppi_peer_count_handled(struct ppi_peer *peer)
{
    ppi_count(peer->lane, PPI_OWN_HANDLED, 1);
    peer->termination.received++;
}
