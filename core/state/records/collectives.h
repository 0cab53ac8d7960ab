/* What a lane and a peer keep for collectives. */
#pragma once

#include <parcelport.h>

#include "base/interrupt.h"
#include "base/list.h"
#include "base/table.h"
#include "base/units.h"

/* A collective under way may already have all it needs from a member that is lost, and gets this
 * long to finish. */
#define PPI_COLLECTIVE_GRACE (600 * PPI_MILLISECOND)

/* Owner: core/collectives/. */
struct ppi_collectives {
    pp_group *world; /* The whole job, on which the blocking collectives run. */
    struct ppi_list groups, all_slots;
    struct ppi_table slots;      /* Each struct ppi_group_slot, by the group's id. */
    struct ppi_table tags;       /* The open groups that have a tag. */
    struct ppi_table operations; /* All that were not their group's oldest when they began. */
    struct ppi_list stalled;     /* The operations that wait for room in an outbox. */
    unsigned moving;             /* The operations with flows that all members have posted. */
    uint32_t announcements;      /* Counts the times that a group has sent abort notices. */

    bool is_in_use;                 /* A thread is in a blocking collective on this lane. */
    struct ppi_interrupt interrupt; /* Of that thread's call. */

    struct ppi_list rosters; /* The messages of the registration barrier that are unread. */
    pp_status roster_status; /* Of the roster that is being sent, or PP_AGAIN. */
};

/* Owner: core/collectives/. */
struct ppi_peer_collectives {
    uint64_t unexpected_bytes; /* Only a connected peer's are counted. */
    uint32_t announcement;     /* The last of the lane's announcements that the peer was sent. */
    bool awaits_room;
    bool has_departed; /* No more messages come from the peer: it is lost, or has said goodbye. */
};
