/* Accesses that travel in frames, for the owner to carry out. */
#ifndef PPI_REQUEST_H
#define PPI_REQUEST_H

#include "core/link/burst.h"
#include "core/memory/access.h"

/* The most bytes that go with ppi_request_send_alone. */
enum { PPI_TINY_PUT = PPI_SLOT_ROOM - sizeof(struct ppi_request_front) };

enum ppi_attempt ppi_request_start(struct ppi_access *access);

/* For a whole access that fits one request, and that nobody waits for. False if it was not sent. */
bool ppi_request_try_unanswered(struct ppi_peer *peer, const struct ppi_access_args *args);

/* What was read follows the answer. False if it makes no sense. */
bool ppi_request_take_answer(struct ppi_peer *peer, const struct ppi_answer *answer);

/* For a signal that nobody waits for, with at most PPI_TINY_PUT bytes. False unless the link has a
 * slot for it. */
static inline bool ppi_request_send_alone(struct ppi_peer *peer, uint64_t region, uint64_t offset,
                                          const void *data, size_t size, uint64_t value)
{
    struct ppi_request_front *front = ppi_burst_slot(peer);
    if (PPI_UNLIKELY(!front || !ppi_peer_is_active(peer)))
        return false;
    *front = (struct ppi_request_front){region, offset << PPI_OFFSET_SHIFT | PPI_PUT_SIGNAL, value};
    ppi_copy_padded(front + 1, data, size);
    const size_t body_size = sizeof *front + size;
    ppi_burst_send_slot(peer, (struct ppi_record){PPI_REQUEST, (uint16_t)body_size, 1}, front,
                        body_size);
    ppi_count(peer->lane, PPI_OWN_SENT, 1);
    ppi_count(peer->lane, PPI_SIGNALS_IN_FRAMES, 1);
    return true;
}

#endif
