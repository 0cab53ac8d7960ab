/* Trials: a link on one pair of devices, and a frame there and back. They use the rails directly,
 * since the core would hide a dead one by using another. */
#ifndef PPINFO_TRIAL_H
#define PPINFO_TRIAL_H

#include "core/state/peer.h"

enum { TRIAL_REASON_SIZE = 200 };

/* The caller sends a frame, gets it back, and says goodbye. */
enum step { STEP_WAIT, STEP_SEND, STEP_RECEIVE, STEP_SAY_GOODBYE, STEP_DONE };

struct trial {
    struct ppi_rail *rail;
    const void *address;
    int rank;
    uint16_t route; /* The same at both ends. */
    const char *our_device, *their_device;
    struct ppi_pair *pairs; /* Which those point into. One trial for each rank has them. */

    /* Of the last round. */
    char failure[TRIAL_REASON_SIZE]; /* Empty if it passed. Only the caller can tell. */
    enum step step;
    struct ppi_link *link;
    bool is_up;
    struct ppi_operation sending;
    uint8_t *frame; /* While it is posted. */
};

struct round {
    pp_port *lane;
    struct trial *trials; /* By rank, then by route. */
    size_t count;
    bool lower_calls; /* Else the higher rank of each pair does. */
    uint64_t timeout;
};

bool is_caller(const struct round *round, const struct trial *trial);
/* Runs all trials at once, until they are over or time is up. */
void run_round(const struct round *round);
/* Closes the links. Only after every rank's run, or a peer would take it for a fault. */
void end_round(const struct round *round);

#endif
