/* Requests: accesses that travel in frames, and that the owner performs in software. */
#pragma once

#include "core/link/burst.h"
#include "core/memory/access.h"

/* The most bytes that ppi_request_send_alone can put. */
enum { PPI_TINY_PUT = PPI_SLOT_ROOM - sizeof(struct ppi_request_header) };

enum ppi_attempt ppi_request_start(struct ppi_access *access);

/* Sends a whole access that fits one request and has no `done`. Returns false if nothing was
 * sent. */
bool ppi_request_try_unanswered(struct ppi_peer *peer, const struct ppi_access_args *args);

/* Handles an answer and the bytes that it brings. Returns false if the answer is invalid. */
bool ppi_request_take_answer(struct ppi_peer *peer, struct ppi_control_bytes answer,
                             const void *bytes);

/* The fast path for a put with a signal, no `done` and at most PPI_TINY_PUT bytes. Returns false
 * unless the link has a free slot. */
static inline bool ppi_request_send_alone(struct ppi_peer *peer, uint64_t region, uint64_t offset,
                                          const void *data, size_t size, uint64_t value)
{
    struct ppi_request_header *header = ppi_burst_slot(peer);
    if (PPI_UNLIKELY(!header || !ppi_peer_is_active(peer)))
        return false;
    *header =
        (struct ppi_request_header){region, offset << PPI_OFFSET_SHIFT | PPI_PUT_SIGNAL, value};
    ppi_copy_padded(header + 1, data, size);
    const size_t body_size = sizeof *header + size;
    ppi_burst_send_slot(peer, (struct ppi_record){PPI_REQUEST, (uint16_t)body_size, 1}, header,
                        body_size);
    ppi_count_traffic(peer, PPI_OWN_SENT, 1);
    ppi_count(peer->lane, PPI_SIGNALS_IN_FRAMES, 1);
    return true;
}
