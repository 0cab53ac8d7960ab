/* A peer: what one lane knows of one lane of another process, which is a rank or a connected peer.
 * Each embedded record belongs to the module that its definition names, and other modules go
 * through that module's functions. */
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
 *
 * A peer passes through LEAVING first, if this port is disconnecting from it or leaving.
 */
enum ppi_peer_state {
    PPI_PEER_ACTIVE,
    PPI_PEER_LEAVING,  /* It takes no new work, but what it has taken is still delivered. */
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
    _Atomic uint64_t *counters; /* The lane's `counters`, or its `connected_counters`. */
    uint64_t bytes_sent, bytes_received;
    int rank; /* Or a connected peer's number. */
    enum ppi_peer_state state;
    struct ppi_entry entry; /* A connected peer's, in the lane's `connected`. */
    uint8_t their_lane;
    bool is_early; /* The program has yet to learn of the peer, so its parcels wait. */
    struct ppi_throttle throttle;
    struct ppi_inbox inbox;

    /* A rank has no connection. A connected peer is freed soon after it is lost, unless it is held.
     */
    struct ppi_connection *connection;
    struct ppi_list connection_node;
    atomic_uint holds;
    struct ppi_run run; /* A connected peer's. The runs of the ranks lie in the lane. */

    pp_status failure;       /* The status of a lost peer's work, and else PP_OK. */
    char *reason;            /* Why the peer is lost, or why the last attempt to connect failed. */
    uint32_t polls_at_drain; /* The rail's count of empty polls when the peer began to drain. */
    enum ppi_goodbyes goodbyes;
    bool has_asked_for_ack; /* The peer is LEAVING, and has been sent the ACK_REQUEST. */
    bool has_left;          /* The peer has sent a LEAVE. */

    struct ppi_list work_node, lane_node, active_node, postponed_node;
    bool needs_progress;                 /* More than its outbox needs progress. */
    bool awaits_room, awaits_reply_room; /* A pp_post or a pp_post_reply has returned PP_AGAIN. */
    unsigned postponed_inputs;
    uint64_t wake_at; /* When a stalled peer next needs progress. */

    uint64_t rendezvous_threshold;
    size_t piece_size;               /* The main rail's, or less if `max_frame_size` says so. */
    struct ppi_list zero_copy_sends; /* Zero-copy sends whose bytes are still the program's. */
    struct ppi_list writes; /* Writes that the peer has granted, and that are not yet posted. */
    struct ppi_offers offers;
    struct ppi_pulls pulls;
    struct ppi_budget_use budget_use;
    struct ppi_peer_calls calls;
    struct ppi_peer_memory memory;
    struct ppi_peer_collectives collectives;
    struct ppi_termination_counts termination;
    struct ppi_routes routes;
    struct ppi_link_setup setup;
    struct ppi_monitor monitor;
    struct ppi_trimming_entry trimming;
    struct ppi_client_progress client_progress;
    struct ppi_stripe_spread spread;
};

/* ---- Finding a peer ---- */

/* What a lane sends to a connected peer arrives on the lane of the same index, modulo that peer's
 * count of lanes. If the counts differ, the lane also gets traffic from other lanes of that peer,
 * and has a struct ppi_peer for each of them. This stands for the lane that it sends to. */
enum { PPI_SENDING_LANE = -1 };

static inline uint64_t ppi_peer_key(int number, int their_lane)
{
    return (uint64_t)(their_lane + 1) << 32 | (uint32_t)number;
}

static inline struct ppi_peer *ppi_peer_with_key(const pp_port *lane, uint64_t key)
{
    struct ppi_entry *entry = ppi_table_find(&lane->connected, key);
    return entry ? PPI_OWNER(entry, struct ppi_peer, entry) : NULL;
}

/* Returns NULL unless the lane has a peer for that lane of that connected peer. */
static inline struct ppi_peer *ppi_connected_peer(const pp_port *lane, int number, int their_lane)
{
    struct ppi_peer *peer = ppi_peer_with_key(lane, ppi_peer_key(number, PPI_SENDING_LANE));
    return PPI_LIKELY(their_lane == PPI_SENDING_LANE || (peer && peer->their_lane == their_lane))
               ? peer
               : ppi_peer_with_key(lane, ppi_peer_key(number, their_lane));
}

/* Returns the peer that the lane sends to for a rank or a number, or NULL if there is none yet. */
static inline struct ppi_peer *ppi_peer_find(const pp_port *lane, int rank)
{
    return (unsigned)rank < (unsigned)lane->job->size
               ? lane->peers[rank]
               : ppi_connected_peer(lane, rank, PPI_SENDING_LANE);
}

/* ppi_peer_find for the fast paths. It also returns NULL unless parcels may be sent. */
static inline struct ppi_peer *ppi_peer_find_reachable(const pp_port *lane, int rank)
{
    if (PPI_LIKELY((unsigned)rank < lane->reachable))
        return lane->peers[rank];
    return lane->reachable ? ppi_connected_peer(lane, rank, PPI_SENDING_LANE) : NULL;
}

/* Makes the peer on first use. Returns NULL if memory has run out, or if the number is not that of
 * an open connection. */
static inline struct ppi_peer *ppi_peer_get(pp_port *lane, int rank)
{
    struct ppi_peer *peer = ppi_peer_find(lane, rank);
    return peer ? peer : lane->upcalls->create_peer(lane, rank, PPI_SENDING_LANE);
}

/* Whoever keeps a pointer to a peer while the lane may make a progress round holds the peer, unless
 * the pointer is part of the peer's own unfinished work. Both accept NULL, and need no lock. */
static inline void ppi_peer_hold(struct ppi_peer *peer)
{
    if (peer && peer->connection)
        peer->holds++;
}

static inline void ppi_peer_drop(struct ppi_peer *peer)
{
    if (peer && peer->connection)
        peer->holds--;
}

/* The word that goes before the peer's `rank` in a message. */
static inline const char *ppi_peer_noun(const struct ppi_peer *peer)
{
    return peer->connection ? "peer" : "rank";
}

/* Iterates over the lane's peers. The body may free `peer`, but no other peer. */
#define PPI_EACH_PEER(peer, lane) PPI_EACH_BY (struct ppi_peer, peer, &(lane)->all_peers, lane_node)

/* Like PPI_EACH_PEER, for a body that frees no peer but may block while it holds `peer`. */
// NOLINTBEGIN(bugprone-macro-parentheses): `peer` is declared here.
#define PPI_EACH_PEER_BLOCKING(peer, lane)                                       \
    for (struct ppi_peer *peer = ppi_peer_after(lane, &(lane)->all_peers); peer; \
         peer = ppi_peer_after(lane, &peer->lane_node))
// NOLINTEND(bugprone-macro-parentheses)

static inline struct ppi_peer *ppi_peer_after(const pp_port *lane, const struct ppi_list *node)
{
    return node->next == &lane->all_peers ? NULL
                                          : PPI_OWNER(node->next, struct ppi_peer, lane_node);
}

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

/* Records why the peer may be lost. Once the peer is draining or lost, its reason is final. */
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

/* ---- Counting the traffic that quiescence waits for ---- */

static inline void ppi_count_traffic(struct ppi_peer *peer, enum ppi_counter counter, uint64_t more)
{
    assert((int)counter < PPI_TRAFFIC_COUNTERS);
    ppi_add_to_counter(&peer->counters[counter], more);
}

static inline void ppi_count_handled(struct ppi_peer *peer, const struct ppi_action *action,
                                     unsigned count)
{
    if (PPI_LIKELY(action->is_user))
        ppi_count_traffic(peer, PPI_PARCELS_HANDLED, count);
    else if (action->is_awaited)
        ppi_count_traffic(peer, PPI_OWN_HANDLED, count);
}

/* The next two count a message that travels outside the frames of parcels. */

static inline void ppi_peer_count_sent(struct ppi_peer *peer)
{
    ppi_count_traffic(peer, PPI_OWN_SENT, 1);
    peer->termination.sent++;
}

static inline void ppi_peer_count_handled(struct ppi_peer *peer)
{
    ppi_count_traffic(peer, PPI_OWN_HANDLED, 1);
    peer->termination.received++;
}
