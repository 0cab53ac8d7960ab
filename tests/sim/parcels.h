/* Numbered parcels and calls of every shape, and the handlers that check them and send more. */
#ifndef SIM_PARCELS_H
#define SIM_PARCELS_H

#include "tests/sim/ledger.h"

enum kind { PLAIN, PLACED, UNORDERED, KINDS };
enum { SHELF_ROOM = 8 };

/* Kept parcels, which a lane comes back to. */
struct shelf {
    const pp_parcel *parcels[SHELF_ROOM];
    int count;
    bool takes_calls; /* Only while the lane is sure to answer them before a collective. */
};

struct party {
    pp_port *port;
    int rank;
    /* Few parcels, each of which leads to about one more. A count is then apt to miss one. */
    bool makes_chains;
    pp_action actions[KINDS];
    unsigned loans, placements; /* That have not ended. */
    bool in_callback[SIM_LANES];
    struct shelf shelves[SIM_LANES];
};

pp_status parcels_register(struct party *party);
/* Sends one to any rank. False if there was no room. */
bool parcels_send(struct party *party, int lane, int round);
/* Checks, answers and releases what the lane has kept. */
void parcels_clear_shelf(struct party *party, int lane);
void parcels_check_coverage(void);

#endif
