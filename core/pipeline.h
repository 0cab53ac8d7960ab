/* Moves a large collective's data round the ring of ranks, in segments. */
#ifndef PPI_PIPELINE_H
#define PPI_PIPELINE_H

#include "core/mail.h"

struct ppi_pipeline {
    struct ppi_addressee addressee;
    const struct ppi_mailing *mailing;
    uint8_t *data;
    struct ppi_peer *left, *right; /* Segments come from the one, and go to the other. */

    uint64_t segment_size, segments_a_step;
    uint64_t to_send, to_receive;
    uint64_t head_start; /* How many segments can be sent before any has come. */
    uint64_t sent, received;
    uint32_t last_cost; /* The total cost of the frames to the right, with the last segment's. */
    uint8_t *progress;  /* For each segment to receive: how far it has come. */
};

/* Whether a collective has so much data that the butterfly should not carry it. */
bool ppi_is_pipelined(const struct ppi_terms *terms, int ranks);

/* Before the butterfly, because segments may come as soon as any rank is through that. */
pp_status ppi_pipeline_open(struct ppi_pipeline *pipeline, const struct ppi_mailing *mailing,
                            void *data);
/* Once the ranks are known to agree. */
pp_status ppi_pipeline_run(struct ppi_pipeline *pipeline);
/* After a failure, and this rank's notices: waits until no transfer can touch the data any more. */
void ppi_pipeline_abandon(struct ppi_pipeline *pipeline);
void ppi_pipeline_close(struct ppi_pipeline *pipeline);

#endif
