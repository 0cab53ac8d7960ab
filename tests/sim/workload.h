/* A whole job from a seed: mixed traffic on two lanes, in which every parcel is accounted for. */
#ifndef SIM_WORKLOAD_H
#define SIM_WORKLOAD_H

#include <stdint.h>

/* What runs went through, so that a test can tell that they proved something. */
struct coverage {
    uint64_t parcels, pushed, rendezvous, credit_stalls, failovers;
    uint64_t frames_lost, frames_repeated, late_writes;
    uint64_t replies, refusals, timeouts, cancels;
};

/* Adds to `coverage`. Returns NULL, or what went wrong. */
const char *workload_run(uint64_t seed, struct coverage *coverage);

#endif
