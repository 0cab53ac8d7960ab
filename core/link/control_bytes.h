/* Payload that the peer has asked for travels in control messages. It needs no credit, because the
 * peer bounds what it asks for, and copies the bytes to their place as they come. */
#pragma once

#include "core/link/outbox.h"

/* Sends the bytes in as many messages as the frames need, and in one if there are no bytes. */
void ppi_control_bytes_send(struct ppi_peer *peer, enum ppi_control_kind kind, pp_status status,
                            const void *data, size_t size);

/* Copies the start of the message at `bytes`. Returns the message's whole size, or 0 if it does not
 * end within the `left` bytes. */
static inline size_t ppi_control_bytes_read(const uint8_t *bytes, size_t left,
                                            struct ppi_control_bytes *message)
{
    if (left < sizeof *message)
        return 0;
    memcpy(message, bytes, sizeof *message);
    const size_t size = sizeof *message + message->size;
    return size <= left ? ppi_min(ppi_round_up(size, PPI_ALIGNMENT), left) : 0;
}

/* How many bytes a lane should have asked the peer for at most. On a lossless link, more would not
 * fit the link, and would be copied once more. */
static inline uint64_t ppi_control_bytes_window(const struct ppi_peer *peer)
{
    return ppi_main_rail(peer)->caps.lossless ? 256 * PPI_KIB : PPI_MIB;
}
