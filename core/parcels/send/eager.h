/* Pushing: a head follows its announcement in pieces, on credit, and needs no answer. */
#ifndef PPI_EAGER_H
#define PPI_EAGER_H

#include "core/parcels/send/payload.h"
#include "core/state/threads/completion.h"

/* What comes before a head in a frame that it opens. */
enum {
    PPI_BEFORE_PACKED =
        sizeof(struct ppi_header) + sizeof(struct ppi_record) + sizeof(struct ppi_announcement)
};

/* Announces the parcel and reads all of its head, but for what it takes on loan if it is given a
 * completion to hold back. After a failure nothing was sent. */
pp_status ppi_send_eager(struct ppi_peer *peer, struct ppi_packer *packer,
                         struct ppi_completion *completion);

#endif
