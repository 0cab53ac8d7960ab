/* What a lane keeps for its collectives. */
#ifndef PPI_COLLECTIVES_RECORDS_H
#define PPI_COLLECTIVES_RECORDS_H

#include <parcelport.h>

#include "base/list.h"

/* Takes the segments of one collective as they come, where other letters wait to be asked for. */
struct ppi_addressee {
    /* Where the segment is to land. NULL, with the peer given up, if it cannot be taken. */
    void *(*place)(struct ppi_addressee *addressee, const pp_parcel *segment);
    /* It has landed there, unless its status says otherwise. */
    void (*take)(struct ppi_addressee *addressee, const pp_parcel *segment);
};

struct ppi_mailbox {
    struct ppi_list letters; /* That came before they were asked for, and all notices. */
    struct ppi_addressee *addressee;
    uint32_t next_tag;
    bool is_in_use;     /* A thread is in a collective on this lane. */
    const char *caller; /* What the program called for the latest. */

    unsigned under_way;       /* Letters too large for a frame that are not done with yet. */
    struct ppi_peer *refuser; /* The first peer that one of them failed to reach, and why. */
    pp_status refusal;

    bool has_given_up; /* On this lane's collectives, for good. */
    bool is_hopeless;  /* A rank was lost a while ago, so nothing is to be waited for. */
    int culprit;       /* The rank that the latest failure is blamed on. */
};

#endif
