/* Copies payload straight to the link where the link allows that, and otherwise into frames. */
#include "core/link/control_bytes.h"

#include "core/link/peer_loss.h"
#include "core/state/buffer.h"

struct front {
    struct ppi_header header;
    struct ppi_control_bytes message;
};

static void send_one(struct ppi_peer *peer, struct ppi_control_bytes message, const void *data)
{
    const size_t whole = sizeof message + ppi_round_up(message.size, PPI_ALIGNMENT);
    const bool is_long = message.size >= PPI_LONG_COPY;
    /* A full frame leaves at once, so that the peer reads it while the next is filled. */
    if (!ppi_outbox_has_control_room(&peer->outbox, whole) ||
        (is_long && ppi_main_rail(peer)->caps.lossless))
        ppi_outbox_transmit(peer);
    struct front front = {.message = message};
    if (is_long && ppi_outbox_send_control_parts(peer, &front, sizeof front, data, message.size))
        return;
    uint8_t *place = ppi_outbox_claim_control(peer, whole);
    if (!place)
        return;
    memset(place + whole - PPI_ALIGNMENT, 0, PPI_ALIGNMENT);
    memcpy(place, &message, sizeof message);
    ppi_buffer_read(ppi_buffer_of(data, message.size), 0, place + sizeof message, message.size);
}

void ppi_control_bytes_send(struct ppi_peer *peer, enum ppi_control_kind kind, pp_status status,
                            const void *data, size_t size)
{
    const size_t frame_size = ppi_max(peer->piece_size, PPI_FRAME_SIZE);
    const size_t most = (frame_size - sizeof(struct front)) / PPI_ALIGNMENT * PPI_ALIGNMENT;
    struct ppi_control_bytes message = {(uint16_t)kind, (uint16_t)status, 0};
    if (size > PPI_FRAME_SIZE && ppi_peer_lose_if_flooding(peer))
        return;
    for (size_t pieces = size <= most ? 1 : (size + most - 1) / most, sent = 0; pieces > 0;
         pieces--) {
        const size_t share = pieces == 1
                                 ? size - sent
                                 : ppi_round_up((size - sent + pieces - 1) / pieces, PPI_ALIGNMENT);
        message.size = (uint32_t)share;
        send_one(peer, message, sent > 0 ? (const uint8_t *)data + sent : data);
        sent += share;
    }
}
