/* A zero-copy send is a frame whose last bytes still lie in the program's chunk.
 *
 * The link sends those bytes from the chunk. Retransmission would need a copy, but the copy is made
 * only once the send has completed, and not at all if the peer has acknowledged the frame by then.
 * `done` waits for the copy or the acknowledgement. */
#pragma once

#include "core/link/outbox.h"
#include "core/state/threads/completion.h"

struct ppi_zero_copy {
    struct ppi_list node; /* In the peer's `zero_copy_sends`. */
    struct ppi_frame *frame;
    struct ppi_completion *completion;
    const uint8_t *bytes;
    size_t size;
};

/* Ends the frame with these bytes, and holds the completion back. Returns false if the caller must
 * copy the bytes instead. */
bool ppi_zero_copy_open(struct ppi_frame *frame, const uint8_t *bytes, size_t size,
                        struct ppi_completion *completion);
/* Releases the completion. The frame is not posted, and no longer needs the program's bytes. */
void ppi_zero_copy_close(struct ppi_zero_copy *zero_copy);

/* Copies the bytes that no link is reading, so that no `done` waits for an acknowledgement. */
void ppi_zero_copy_progress(struct ppi_peer *peer);
