/* The pipelined ring, which moves the data of a large collective. segments.h has the schedule. */
#pragma once

#include "core/collectives/message.h"
#include "core/collectives/segments.h"

struct ppi_pipeline {

    const struct ppi_collective *collective;
    uint8_t *data;
    struct ppi_peer *left, *right; /* Segments arrive from `left`, and leave for `right`. */

    struct ppi_segments plan;
    uint64_t sent, received;
    uint8_t *states; /* An `enum segment_state` for each segment to receive. */
};

/* Call this before recursive doubling, because segments may arrive as soon as any rank has finished
 * that exchange. */
pp_status ppi_pipeline_open(struct ppi_pipeline *pipeline, const struct ppi_collective *collective,
                            void *data);
/* Call this once all ranks are known to have the same arguments. Blocks. */
pp_status ppi_pipeline_run(struct ppi_pipeline *pipeline);
/* After a failure and this rank's abort notices, blocks until no transfer can touch the data. */
void ppi_pipeline_abandon(struct ppi_pipeline *pipeline);
void ppi_pipeline_close(struct ppi_pipeline *pipeline);

/* The placer of PPI_COLLECTIVE, which says where a segment is to land. */
pp_status ppi_collective_place(pp_port *lane, const pp_parcel *parcel, pp_chunk *chunks,
                               void **context, void *user);
/* Handles a segment that was placed. It has landed, unless its status is an error. */
void ppi_pipeline_take(struct ppi_pipeline *pipeline, const pp_parcel *parcel);
