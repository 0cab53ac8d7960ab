/* Accesses that travel in frames, for the owner to carry out. */
#ifndef PPI_REQUEST_H
#define PPI_REQUEST_H

#include "core/burst.h"
#include "core/memory/access.h"

/* The most bytes that go with ppi_request_send_alone. */
enum { PPI_TINY_PUT = 8 };

enum ppi_attempt ppi_request_start(struct ppi_access *access);

/* For a whole access that fits one request, and that nobody waits for. False if it was not sent. */
bool ppi_request_try_unanswered(struct ppi_peer *peer, const struct ppi_intent *intent);

/* What was read follows the answer. False if it makes no sense. */
bool ppi_request_take_answer(struct ppi_peer *peer, const struct ppi_answer *answer);

/* Logs the failure of an access that has no `done` to be told. */
void ppi_request_complain(struct ppi_peer *peer, pp_status status);

/* For a signal that nobody waits for, with at most PPI_TINY_PUT bytes. It builds no frame, so it is
 * false unless the link allows that. */
static inline bool ppi_request_send_alone(struct ppi_peer *peer, uint64_t region, uint64_t offset,
                                          const void *data, size_t size, uint64_t value)
{
    struct {
        struct ppi_header header;
        uint64_t record;
        struct ppi_request_front request;
        uint8_t bytes[PPI_TINY_PUT];
    } frame;
    const size_t body_size = sizeof frame.request + size;
    frame.record = ppi_record_word((struct ppi_record){PPI_REQUEST, (uint16_t)body_size, 1});
    frame.request =
        (struct ppi_request_front){region, offset << PPI_OFFSET_SHIFT | PPI_PUT_SIGNAL, value};
    ppi_copy_short(frame.bytes, data, size);
    /* In two parts, which are both short enough to be copied without a call. */
    const size_t front_size = sizeof frame.header + sizeof frame.record;
    if (peer->burst.frame || !ppi_outbox_send_parts(peer, PPI_FRAME_PARCELS, &frame, front_size,
                                                    &frame.request, body_size))
        return false;
    ppi_count(peer->lane, PPI_OWN_SENT, 1);
    ppi_count(peer->lane, PPI_SIGNALS_IN_FRAMES, 1);
    return true;
}

#endif
