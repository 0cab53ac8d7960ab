/* The ring's schedule: which bytes each rank sends to its right neighbour, and in what order. */
#pragma once

#include "core/interfaces/wire.h"

/* The cuts depend only on the arguments and the number of ranks, so all ranks make the same
 * cuts. */
struct ppi_segments {
    struct ppi_collective_args args;
    uint64_t ranks;
    uint64_t segment_size, per_step;
    uint64_t to_send, to_receive; /* This rank's numbers of segments. */
    /* This rank starts out with this many segments. It can send a later segment i once it has
     * received segment i - initial. */
    uint64_t initial;
};

struct ppi_segment {
    uint64_t offset, size;
    bool is_reduced; /* The receiver reduces the segment into its data, instead of storing it. */
};

/* Whether a collective has so much data that the ring should carry it. */
bool ppi_is_segmented(const struct ppi_collective_args *args, int ranks);

struct ppi_segments ppi_segments_plan(const struct ppi_collective_args *args, int rank, int ranks);
/* Returns a segment that the rank `sender` sends. `number` counts its segments from 0. */
struct ppi_segment ppi_segment_of(const struct ppi_segments *plan, int sender, uint64_t number);
