/* The simulated shm rail, which joins the ranks that a seed puts on one host. It has the
 * capabilities of providers/shm, and counts what the core does with them. */
#pragma once

#include "tests/sim/network.h"

enum shm_event {
    SHM_SLOT_SEND,
    SHM_PARTS_SEND,
    SHM_FULL_RING,
    SHM_READ,
    SHM_READ_DENIED,
    SHM_WRITE_PREFERRED,
    SHM_DIRECT_WRITE,
    SHM_RING_WRITE,
    SHM_MAP,
    SHM_ENTER,
    SHM_COPY,
    SHM_COPY_DENIED,
    SHM_FENCE,
    SHM_FENCED_OUT, /* A fence made `enter` fail. */
    SHM_FENCE_WAIT, /* A revocation had to wait for the peer's access. */
    SHM_CLOSE_WAIT, /* A buffer had to wait for the copy of a closed link's peer. */
    SHM_STOP_IN_COPY,
    SHM_DEATH_IN_COPY,
    SHM_EVENTS
};

/* Sets of events, for shm_check_coverage. */
enum {
    SHM_FRAMES = 1 << SHM_PARTS_SEND | 1 << SHM_FULL_RING,
    SHM_RENDEZVOUS = 1 << SHM_READ | 1 << SHM_READ_DENIED | 1 << SHM_WRITE_PREFERRED |
                     1 << SHM_DIRECT_WRITE | 1 << SHM_RING_WRITE | 1 << SHM_STOP_IN_COPY,
    SHM_ACCESSES = 1 << SHM_MAP | 1 << SHM_ENTER | 1 << SHM_COPY | 1 << SHM_COPY_DENIED |
                   1 << SHM_FENCE | 1 << SHM_FENCED_OUT | 1 << SHM_FENCE_WAIT |
                   1 << SHM_STOP_IN_COPY,
};

struct ppi_rail *shm_open_rail(struct network *network, int rank, int lane);

/* Asserts that each event in the set has occurred in some seed so far. */
void shm_check_coverage(unsigned events);
