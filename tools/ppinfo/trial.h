/* A trial tests one pair of devices: it makes a link, and sends a frame there and back. Trials use
 * the rails directly, because the core would hide a dead rail by using another. */
#pragma once

#include "core/state/peer.h"

enum { TRIAL_REASON_SIZE = 200 };

/* The connecting rank sends a frame, receives the echo, and acknowledges it with a bare header. */
enum step { STEP_WAIT, STEP_SEND, STEP_RECEIVE, STEP_SEND_ACK, STEP_DONE };

struct trial {
    struct ppi_rail *rail;
    const void *address;
    int rank;
    uint16_t route; /* The route's id, which is the same at both ends. */
    const char *our_device, *their_device;
    /* The memory that the pointers above point into. The first trial with each rank owns it. */
    struct ppi_pair *pairs;

    /* The state of the current or last round. */
    /* Empty if the trial passed. Only the connecting rank can tell. */
    char failure[TRIAL_REASON_SIZE];
    enum step step;
    struct ppi_link *link;
    bool is_up;
    struct ppi_operation sending;
    uint8_t *frame; /* The frame that is posted, or NULL. */
};

struct round {
    pp_port *lane;
    struct trial *trials; /* Sorted by rank, then by route. */
    size_t count;
    bool lower_connects; /* The lower rank of each pair connects. Otherwise the higher rank does. */
    uint64_t timeout;
};

bool is_connector(const struct round *round, const struct trial *trial);
/* Runs all trials at once, until they are over or time is up. */
void run_round(const struct round *round);
/* Closes the links. Every rank must have finished the round, or a peer would see a failure. */
void end_round(const struct round *round);
