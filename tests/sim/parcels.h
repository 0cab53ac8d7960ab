/* Numbered parcels and calls of every shape, and the handlers that check them and send more. */
#pragma once

#include "tests/sim/ledger.h"

enum kind { PLAIN, PLACED, UNORDERED, KINDS };
enum { MAX_KEPT = 8 };

/* The parcels that a lane has kept, to answer and release later. */
struct kept_list {
    const pp_parcel *parcels[MAX_KEPT];
    int count;
    /* Set only while the lane is sure to answer kept calls before its next collective. */
    bool takes_calls;
};

struct worker {
    pp_port *port;
    int rank;
    /* The rank sends few parcels, each of which causes about one more. Termination detection is
     * then most likely to miss one. */
    bool makes_chains;
    pp_action actions[KINDS];
    unsigned posts, placements; /* The numbers that have not ended. */
    bool in_callback[SIM_LANES];
    struct kept_list kept_lists[SIM_LANES];
};

pp_status parcels_register(struct worker *worker);
/* Sends one parcel or call to a random rank. Returns false if there was no room. */
bool parcels_send(struct worker *worker, int lane, int round);
/* Checks, answers and releases what the lane has kept. */
void parcels_release_kept(struct worker *worker, int lane);
void parcels_check_coverage(void);
