/* What a lane keeps for its collectives. */
#ifndef PPI_COLLECTIVES_RECORDS_H
#define PPI_COLLECTIVES_RECORDS_H

#include <parcelport.h>

#include "base/list.h"

/* Takes the segments of one collective as they come, where other letters wait to be asked for. */
struct ppi_segment_receiver {
    /* Where the segment is to land. NULL, with the peer given up, if it cannot be taken. */
    void *(*place)(struct ppi_segment_receiver *receiver, const pp_parcel *segment);
    /* It has landed there, unless its status says otherwise. */
    void (*take)(struct ppi_segment_receiver *receiver, const pp_parcel *segment);
};

/* The state of a lane's collectives.
 * Owner: core/collectives/. */
struct ppi_collectives {
    struct ppi_list unexpected; /* That came before they were asked for, and all notices. */
    struct ppi_segment_receiver *receiver;
    uint32_t next_tag;
    bool is_in_use;     /* A thread is in a collective on this lane. */
    const char *caller; /* What the program called for the latest. */

    unsigned under_way;           /* Letters too large for a frame that are not done with yet. */
    struct ppi_peer *failed_peer; /* The first peer that one of them failed to reach, and why. */
    pp_status refusal;

    bool has_given_up; /* On this lane's collectives, for good. */
    int failed_rank;   /* The rank that the latest failure is blamed on. */
};

#endif
