/* Moves a large collective's data round the ring of ranks, in segments. */
#ifndef PPI_PIPELINE_H
#define PPI_PIPELINE_H

#include "core/collectives/message.h"
#include "core/collectives/segments.h"

struct ppi_pipeline {
    struct ppi_segment_receiver receiver;
    const struct ppi_collective *collective;
    uint8_t *data;
    struct ppi_peer *left, *right; /* Segments come from the one, and go to the other. */

    struct ppi_segments plan;
    uint64_t sent, received;
    uint8_t *progress; /* For each segment to receive: how far it has come. */
};

/* Before the butterfly, because segments may come as soon as any rank is through that. */
pp_status ppi_pipeline_open(struct ppi_pipeline *pipeline, const struct ppi_collective *collective,
                            void *data);
/* Once the ranks are known to agree. */
pp_status ppi_pipeline_run(struct ppi_pipeline *pipeline);
/* After a failure, and this rank's notices: waits until no transfer can touch the data any more. */
void ppi_pipeline_abandon(struct ppi_pipeline *pipeline);
void ppi_pipeline_close(struct ppi_pipeline *pipeline);

#endif
