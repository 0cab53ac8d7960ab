/* A loan: the end of a frame, which still lies in the program's chunk.
 *
 * The link sends it from there. A replay would need a copy, but that is made only once the send is
 * over, and not at all if the peer has acknowledged the frame by then. `done` waits for either. */
#ifndef PPI_ZERO_COPY_H
#define PPI_ZERO_COPY_H

#include "core/link/outbox.h"
#include "core/state/threads/completion.h"

struct ppi_zero_copy {
    struct ppi_list node; /* On the outbox's list. */
    struct ppi_frame *frame;
    struct ppi_completion *completion;
    const uint8_t *bytes;
    size_t size;
};

/* Ends the frame with these bytes, and holds the completion back. False if they must be copied. */
bool ppi_zero_copy_open(struct ppi_frame *frame, const uint8_t *bytes, size_t size,
                        struct ppi_completion *completion);
/* For a frame that is not posted, and needs the bytes no more. */
void ppi_zero_copy_close(struct ppi_zero_copy *zero_copy);

/* Copies what no link is reading at present, so that no `done` waits for the peer's answer. */
void ppi_zero_copy_progress(struct ppi_peer *peer);

#endif
