/* Which bytes of a large collective each rank passes to its right, and in what order. */
#ifndef PPI_SEGMENTS_H
#define PPI_SEGMENTS_H

#include "core/interfaces/wire.h"

/* It follows from the terms and the number of ranks alone, so all ranks cut alike. */
struct ppi_segments {
    struct ppi_collective_args args;
    uint64_t ranks;
    uint64_t usual_size, a_step;
    uint64_t to_send, to_receive; /* By this rank. */
    /* This rank can send segment i once it has received i - head_start, or at once if that is less
     * than 0. */
    uint64_t head_start;
};

struct ppi_segment {
    uint64_t offset, size;
    bool is_combined; /* With what its receiver has there. Otherwise it replaces that. */
};

/* Whether a collective has so much data that the butterfly should not carry it. */
bool ppi_is_segmented(const struct ppi_collective_args *args, int ranks);

struct ppi_segments ppi_segments_plan(const struct ppi_collective_args *args, int rank, int ranks);
/* `number` counts those that the rank `sender` sends. */
struct ppi_segment ppi_segment_of(const struct ppi_segments *plan, int sender, uint64_t number);

#endif
