/* The failure detector's state, which the files of this folder share. Other folders use only the
 * functions of detector.h. */
#pragma once

#include "base/bytes.h"
#include "base/units.h"
#include "bootstrap/membership/detector.h"

/* A neighbour that takes longer than this to answer may be stopped, and is bypassed. */
#define PPI_ACK_TIMEOUT (250 * PPI_MILLISECOND)

enum { PPI_NO_RANK = -1 };

/* What has been said on one connection. Closing the lifeline resets all of it to zero. A field
 * that holds an epoch is 0 until it is first set. */
struct ppi_lifeline_session {
    bool has_short_keepalive;
    uint32_t losses_sent;                              /* An index into PPI_DECLARED_RANKS. */
    uint32_t acks_awaited;                             /* For LOSSES messages. */
    uint32_t bypassed_epoch;                           /* When the neighbour was last bypassed. */
    uint32_t closed_sent_epoch, closed_received_epoch; /* Of the last SUBTREE_CLOSED. */
    uint32_t blame_sent, blame_received;
};

/* A rank to which this rank has a lifeline, or wants one. */
struct ppi_neighbour {
    struct ppi_lifeline *lifeline;
    int rank;              /* PPI_NO_RANK if the entry is free. */
    bool is_tree_edge;     /* In the repaired tree. */
    uint64_t wanted_until; /* 0, or until when this rank wants the lifeline for another reason. */
    uint64_t connected_since;
    uint64_t answer_due;     /* While this rank awaits an acknowledgement or a connection. */
    uint64_t disputed_since; /* 0 unless a dispute's timer runs. */
    struct ppi_lifeline_session session;

    /* The neighbour's claims that hosts are unreachable, until partition.c has checked them. */
    struct ppi_loss_notice *claims;
    size_t claim_count;
    uint64_t claims_due; /* 0 unless the claims are being held. */
};

/* The accuser is the rank whose lane gave up on the other rank. An accuser is at fault if the lane
 * gave up for lack of memory or descriptors. */
enum ppi_dispute_role { PPI_ACCUSED, PPI_ACCUSER, PPI_AT_FAULT };

struct ppi_detector {
    struct ppi_detector_config config;
    enum ppi_detector_state state;
    uint64_t keepalive; /* The interval of TCP keepalive between hosts. */
    struct ppi_neighbour neighbours[PPI_MAX_LIFELINES];

    /* `now` is the caller's clock, less the time for which this process has been stopped. */
    uint64_t now, time_stopped;
    uint64_t alarm; /* When the caller was asked to call again, on the caller's clock. */

    uint32_t losses_repaired;      /* The declared losses that the tree's shape allows for. */
    uint32_t losses_reported;      /* The declared losses that ppi_detector_next_loss has given. */
    enum ppi_loss_cause own_cause; /* Why the other ranks have declared this rank lost. */
    bool has_seen_partition;       /* Some rank is lost with PPI_LOSS_PARTITIONED. */
    uint64_t isolated_since;       /* 0, or since when no other host has answered. */

    enum ppi_dispute_role role; /* The highest role that this rank has in an open dispute. */
    uint32_t dispute_count;
    bool is_disputed[]; /* Indexed by rank. */
};

/* Loops over all entries of the table of neighbours, whether free or in use. */
#define PPI_EACH_NEIGHBOUR(each, detector)                                       \
    for (__typeof__ (&(detector)->neighbours[0])(each) = (detector)->neighbours; \
         (each) < (detector)->neighbours + PPI_MAX_LIFELINES; (each)++)

static inline enum ppi_loss_cause ppi_loss_cause_of(const struct ppi_detector *detector, int rank)
{
    return ppi_lost_ranks_cause(detector->config.lost_ranks, rank);
}

static inline bool ppi_is_declared_lost(const struct ppi_detector *detector, int rank)
{
    return ppi_loss_cause_of(detector, rank) != PPI_NOT_LOST;
}

static inline uint32_t ppi_declared_count(const struct ppi_detector *detector)
{
    return ppi_lost_ranks_count(detector->config.lost_ranks, PPI_DECLARED_RANKS);
}

/* The epoch starts at 1, and rises with each loss. */
static inline uint32_t ppi_epoch(const struct ppi_detector *detector)
{
    return 1 + ppi_declared_count(detector);
}

static inline uint32_t ppi_host_of(const struct ppi_detector *detector, int rank)
{
    return detector->config.contacts->by_rank[rank].host;
}

static inline bool ppi_share_host(const struct ppi_detector *detector, int rank, int other)
{
    return ppi_on_same_host(detector->config.contacts, rank, other);
}

/* Whether `rank` is on another host than this rank. False for PPI_NO_RANK. */
static inline bool ppi_is_remote_rank(const struct ppi_detector *detector, int rank)
{
    return rank != PPI_NO_RANK && !ppi_share_host(detector, detector->config.rank, rank);
}
