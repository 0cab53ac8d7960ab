/* The records that core/link/routes/ keeps in each peer. */
#pragma once

#include "base/settings/affinity.h"
#include "base/timer.h"
#include "core/state/records/addresses.h"
#include "core/state/records/memory.h"

/* The measured speed of one pair in one direction. It starts as zeros. */
struct ppi_throughput {
    uint64_t queued;      /* Bytes under way. */
    uint64_t since;       /* When a stripe last ended, or the idle pair was given one. */
    uint64_t bytes, time; /* The bytes moved lately, and the working time they took. */
    unsigned skipped;     /* Stripes that other pairs took while this pair was idle. */
    unsigned retrials;    /* How often in a row the idle pair was measured again. */
    /* The longest transfer that has asked for a stripe since the pair was idle. */
    uint64_t longest;
};

enum ppi_probe_due { PPI_NO_PROBE, PPI_PLAIN_PROBE, PPI_URGENT_PROBE };

/* The evidence on whether a route's link still delivers what it is given.
 * Owner: core/link/routes/, core/state/peer_routes. */
struct ppi_link_health {
    bool is_used;       /* The link was given something that no probe has followed yet. */
    bool awaits_answer; /* The link has yet to come up, or to bring the echo of a probe. */
    bool owes_echo;
    enum ppi_probe_due probe_due;
    uint16_t serial, their_serial; /* The serial of the last probe in each direction. */
    unsigned silent_checks;        /* Checks in a row at which the link had not answered. */
    unsigned missed_answers;       /* The silent checks by which another link had answered. */
    uint64_t moved;                /* The provider's count of delivered bytes at the last check. */
};

/*   IDLE --- this rank connects ---> CONNECTING --+
 *    |                                            +--> UP
 *    +------ the peer connects ----> ACCEPTING ---+
 *
 * Closing the link returns a route from any state to IDLE. */
enum ppi_route_state { PPI_ROUTE_IDLE, PPI_ROUTE_CONNECTING, PPI_ROUTE_ACCEPTING, PPI_ROUTE_UP };

/* One way to a peer over a pair of NICs. A route has one link at a time. The layers above may read
 * the members as far as `epoch`, since their control messages name a link by `id` and `epoch`. */
struct ppi_route {
    struct ppi_peer *peer;
    struct ppi_rail *rail;
    struct ppi_link *link; /* NULL while the route is idle. */
    uint16_t id;           /* Its index among the peer's routes, which is the same at both ends. */
    uint32_t epoch;        /* Rises with each link. */
    struct ppi_pair *pair;
    enum ppi_route_state state;
    bool must_close; /* The link is closed when the peer next makes progress. */
    bool has_been_up;
    bool is_race;      /* The link's hello said that it is unwanted if another link exists. */
    bool was_declined; /* The last attempt that failed did reach the peer. */
    unsigned failures; /* Attempts in a row that have failed. */
    uint64_t retry_at;
    uint64_t first_tried; /* The time of the first attempt, or PPI_NEVER. */
    struct ppi_signal_count signals;
    struct ppi_link_health health;
};

/* One of this rank's rails, and one of the peer's.
 * Owner: core/link/routes/. */
struct ppi_pair {
    struct ppi_route *routes;
    int route_count;
    const void *address;
    const struct ppi_nic *ours, *theirs; /* NULL if the provider has no devices. */
    bool is_spare;
    bool is_inbound_only; /* The peer is behind NAT, so only the peer connects on this pair. */
    bool is_fallback;     /* Its provider is a slower one, used while no other pair has a link. */
    bool has_answered; /* The peer has answered on this pair since the link monitor's last check. */
    int turn;          /* The route that takes the pair's next stripe. */
    unsigned stalls;   /* New links in a row that delivered small packets but no large packet. */
    uint64_t first_stall, last_stall;
    struct ppi_throughput throughputs[2]; /* By direction. */
};

/* All the ways to one peer.
 * Owner: core/link/routes/, core/state/peer_routes. */
struct ppi_routes {
    struct ppi_route *all; /* By id. The routes of one pair lie together. */
    struct ppi_pair *pairs;
    int count, pair_count;
    bool is_behind_nat; /* The peer is. */
    int fallback_count; /* The fallback pairs, which follow the `pair_count` others. */
};

/* The link monitor's state for one peer.
 * Owner: core/link/routes/, core/state/peer_routes. */
struct ppi_monitor {
    struct ppi_timer timer;
    bool is_enabled; /* The peer's links can go silent, and so are monitored. */
    bool was_ever_answered;
    bool was_answered;     /* The peer has answered on some link since the last check. */
    uint32_t acknowledged; /* The outbox's acknowledgement at the last check. */
};

/* The attempts to get a link to a peer that has none.
 * Owner: core/link/routes/link_setup. */
struct ppi_link_setup {
    uint64_t deadline;     /* PPI_NEVER while a link is up. */
    uint64_t all_pairs_at; /* Until this time, only the preferred pair is tried. */
    uint64_t fallback_at;
    const struct ppi_pair *preferred;
    uint64_t failed_pairs; /* One bit for each pair. */
    bool is_last_try;
    bool was_refused; /* On some pair, nobody listens. */
    struct ppi_timer timer;
};

/* How one peer's stripes are spread over its pairs.
 * Owner: core/link/routes/. */
struct ppi_stripe_spread {
    enum ppi_affinity affinity;
    int most_pairs; /* The most pairs that one buffer uses. */
    unsigned turn;
    unsigned under_way;
};
