/* What one lane knows of one other rank. Each part is the business of the file that it names. */
#ifndef PPI_PEER_H
#define PPI_PEER_H

#include "core/link/routes/stripe_plan.h"
#include "core/state/job.h"

/* Something posted to a rail. The thing itself holds one. */
struct ppi_operation {
    void (*finish)(struct ppi_operation *operation, bool succeeded);
};

/* burst.c: the frame that is being filled. */
struct ppi_burst {
    struct ppi_frame *frame;   /* If it is NULL, so are the pointers into it. */
    uint8_t *end;              /* Of its room. */
    struct ppi_run *run;       /* The lane's, for this rank. */
    struct ppi_record *record; /* The run's. NULL if there is none. */
    unsigned watched;          /* How many more parcels compare the tick with the first frame's. */
    uint64_t tick;
    uint64_t number; /* The lane's burst in which a parcel last left at once. */

    /* These do not change while the job runs. */
    const uint32_t *numbers; /* The peer's, for our actions. */
    size_t small_below;      /* A program's body goes in a record if it is shorter. */
    uint32_t most_shared;    /* A record with more content does not wait for others. */
    uint32_t longest;        /* Of its frames. */
    bool coalesces;
};

/* outbox.c: whole frames, from when they are queued until they are acknowledged. */
struct ppi_outbox {
    struct ppi_link *link; /* The one that carries frames, if any is up. */
    uint32_t sequence;     /* Of the next new frame. */
    uint32_t acknowledged;
    uint32_t queued, spent, credit; /* Total costs: of all frames, those that left, and allowed. */
    uint64_t unacknowledged_bytes;
    /* The first three leave in this order. */
    struct ppi_list replay, control, parcels, unacknowledged;
    struct ppi_list loans;
    struct ppi_list express;    /* Those of `parcels` that have express records. */
    unsigned collective_frames; /* How many of them have a collective message. */
    uint32_t flush_to; /* flush.c: the sequence number after the last request for an ack. */
    bool lacks_credit;
    bool ack_due;
};

/* receive.c: how far the peer's frames have come. */
struct ppi_receipt {
    uint32_t our_rank, window; /* Copies, to have them at hand. */
    uint32_t expected;
    uint32_t received;           /* The total cost. */
    uint32_t postponed;          /* The cost of the frames that follow those, and are unread. */
    uint32_t held;               /* Credits withheld for parcels that are not handled yet. */
    uint32_t acknowledged;       /* `expected`, as the peer last heard it. */
    uint32_t granted;            /* The credit that it last heard. */
    struct ppi_arrival *pushing; /* Whose head the next piece belongs to. */
};

/* inbox.c: what is blocked, and why. */
struct ppi_inbox {
    struct ppi_arrival *blocker; /* The ordered arrival that replies overtake, or NULL. */
    bool is_throttling;          /* Some call waits until the replies to the peer have drained. */

    /* unordered.c */
    struct ppi_list deferred, throttled;
    uint32_t deferred_count, deferred_heads, deferred_credits;
    uint32_t sweep_left; /* Deferred parcels whose placer has yet to be asked in this sweep. */
};

/* throttle.c: the replies that wait to reach the peer. */
struct ppi_replies {
    uint64_t bytes;
    _Atomic uint64_t relayed; /* Bytes that other lanes have left for this one to send. */
    bool awaits_room;         /* A pp_post_reply was turned down. */
};

/* bypass.c: the content of a BYPASS step. */
struct ppi_bypass_state {
    uint32_t credit;
    bool is_open, is_throttling;
};

struct ppi_bypass {
    struct ppi_bypass_state told, heard; /* The last step in each direction. */
    bool was_ever_opened;                /* By this rank. */
};

/* watch.c and probe.c: whether a route's link still carries what it is given. */
struct ppi_vigil {
    bool is_used;  /* It was given something that no probe has followed yet. */
    bool is_asked; /* It has yet to come up, or to bring an echo. */
    bool owes_probe, is_worried, owes_echo;
    uint16_t serial, their_serial; /* Of the last probe each way. */
    unsigned quiet_looks;
    unsigned strikes; /* Those of them by which the peer had answered on another link. */
    uint64_t moved;
};

/* watch.c */
struct ppi_watch {
    struct ppi_timer timer;
    bool is_kept;
    bool was_ever_answered;
    bool was_answered;     /* Since its last look. */
    uint32_t acknowledged; /* At its last look. */
};

/* route.c: one way to the peer over a pair of NICs, which has one link at a time. */
struct ppi_route {
    struct ppi_peer *peer;
    struct ppi_pair *pair;
    struct ppi_rail *rail;
    struct ppi_link *link;
    uint16_t id; /* The same at both ends. */
    bool is_up;
    bool must_close;
    bool has_been_up;
    bool is_callers, is_search; /* How its link was begun. */
    uint32_t epoch;
    unsigned failures; /* In a row. */
    uint64_t retry_at;
    struct ppi_tally tally;
    struct ppi_vigil vigil;
    uint64_t first_tried; /* Or PPI_NEVER. */
};

/* directory.c: one of our rails, and one of the peer's. */
struct ppi_pair {
    struct ppi_route *routes;
    int route_count;
    const void *address;
    const struct ppi_nic *ours, *theirs; /* NULL if the provider has no devices. */
    bool is_spare;
    bool is_fallback;  /* It is of a lesser provider, and is used while no other has a link. */
    bool has_answered; /* watch.c */

    /* stripes.c */
    int turn;
    struct ppi_gauge gauges[2]; /* By direction. */
};

/* search.c: how it goes while no link is up. */
struct ppi_search {
    uint64_t deadline;  /* PPI_NEVER while one is. */
    uint64_t widens_at; /* Until then, only the likeliest pair is tried. */
    uint64_t falls_back_at;
    const struct ppi_pair *likeliest;
    uint64_t failed_pairs; /* A mask. */
    bool is_last_try;
    bool was_refused; /* On some pair, nobody listens. */
    struct ppi_timer timer;
};

/* stripes.c */
struct ppi_spreading {
    enum ppi_affinity affinity;
    int most_pairs; /* For one buffer. */
    unsigned turn;
    unsigned under_way;
};

/* Traffic, in credits and in whatever else can cause a callback. The sums wrap around. */
struct ppi_balance {
    uint32_t tree, round; /* That it belongs to. No tree is 0. */
    uint32_t sent, received;
};

/* survivors.c */
struct ppi_census {
    uint32_t sent, received; /* What causes callbacks and costs no credit: refusals and tags. */
    struct ppi_balance count, recount; /* The latest of each from it. */
};

struct ppi_peer {
    struct ppi_burst burst;
    struct ppi_outbox outbox;
    struct ppi_receipt receipt;
    pp_port *lane;
    int rank;

    pp_status failure; /* Why it is lost, if it is. */
    bool is_doomed;    /* It will be: see mourning.c. */
    uint32_t polls_at_doom;
    bool needs_tending; /* Beyond its outbox: a route, a transfer or a time. */
    bool awaits_room;   /* A pp_post was turned down. */

    struct ppi_list work_node, lane_node, starved_node, active_node, postponed_node;
    unsigned postponed_inputs;
    uint64_t wake_at; /* While it is stalled. */
    char *reason;     /* For the loss, or for the last failure to connect. */
    bool got_goodbye, said_goodbye;

    /* inbox.c: parcels that could not be handled straight from their frame. */
    struct ppi_list ordered, unordered;
    bool wants_budget; /* As its inbox was last gone through. */
    bool has_gap;      /* An ordered parcel will never come, so no later one may be handled. */

    struct ppi_inbox inbox;
    struct ppi_replies replies;
    struct ppi_bypass bypass;

    /* budget.c: its charges that are not parked. They came to a standstill if it is set aside,
     * and it then gets no more until they are through. */
    uint64_t charge_under_way;
    bool is_set_aside;

    struct ppi_list calls; /* pending.c: ours to it. */
    unsigned cancels_due; /* Calls that have left that list, and whose `on_reply` has yet to run. */

    /* offer.c: our rendezvous, and the writes that the peer granted for them. */
    struct ppi_list offers, writes;
    uint32_t last_offer;
    unsigned offer_count;
    uint64_t offered_copies; /* Bytes. */

    struct ppi_peer_memory memory;
    struct ppi_census census;

    uint64_t rendezvous_threshold;
    struct ppi_search search;
    struct ppi_watch watch;
    struct ppi_spreading spreading;
    struct ppi_pair *pairs;
    struct ppi_route *routes; /* By id. Those of a pair lie together. */
    int pair_count, route_count;
    int fallback_count; /* Pairs that follow the `pair_count` others. */
};

/* Makes the peer and begins to connect, on first use. NULL if memory has run out. */
struct ppi_peer *ppi_peer_get(pp_port *lane, int rank);
/* It is lost, and tended until nothing is left of its work. */
void ppi_peer_free(struct ppi_peer *peer);

/* Gives up on a peer for good, with pp_last_error as the reason. Its work fails when it is next
 * tended, so this is safe anywhere. */
void ppi_peer_lose(struct ppi_peer *peer, pp_status failure);
/* The same for a rank that the job has lost already. */
void ppi_peer_lose_as_told(struct ppi_peer *peer);
void ppi_peer_lose_for_memory(struct ppi_peer *peer);
void ppi_peer_set_reason(struct ppi_peer *peer);
/* Sets the sentence for a lost peer, and returns its failure. */
pp_status ppi_peer_fail(const struct ppi_peer *peer);

/* Does whatever the peer has waiting. May run callbacks, but not on the background thread. */
void ppi_peer_tend(struct ppi_peer *peer);

/* Has the peer's outbox tended before the lane next sleeps. */
static inline void ppi_peer_attend_outbox(struct ppi_peer *peer)
{
    ppi_list_move(&peer->lane->attention, &peer->work_node);
}

/* The same for all of the peer. */
static inline void ppi_peer_attend(struct ppi_peer *peer)
{
    peer->needs_tending = true;
    ppi_peer_attend_outbox(peer);
}

/* For something that quiescence must wait for, and that travels outside the frames of parcels. */
static inline void ppi_peer_count_sent(struct ppi_peer *peer)
{
    ppi_count(peer->lane, PPI_OWN_SENT, 1);
    peer->census.sent++;
}

static inline void ppi_peer_count_handled(struct ppi_peer *peer)
{
    ppi_count(peer->lane, PPI_OWN_HANDLED, 1);
    peer->census.received++;
}

/* Has it tended on every pass, and wakes a sleeper for that by `time`, which may be PPI_NEVER. */
void ppi_peer_stall(struct ppi_peer *peer, uint64_t time);

/* Whether the peer takes no new work: it is lost, or is about to be. */
static inline bool ppi_peer_is_off(const struct ppi_peer *peer)
{
    return peer->failure != PP_OK || peer->is_doomed;
}

#endif
