/* Attaches the program's bytes to a frame, and detaches them with or without a copy. */
#include "core/link/zero_copy.h"

#include "core/state/buffer.h"

bool ppi_zero_copy_open(struct ppi_frame *frame, const uint8_t *bytes, size_t size,
                        struct ppi_completion *completion)
{
    struct ppi_peer *peer = frame->peer;
    if (!completion || !ppi_main_rail(peer)->caps.zero_copy_send)
        return false;
    struct ppi_zero_copy *zero_copy = ppi_pool_take(&peer->lane->pool, sizeof *zero_copy);
    if (!zero_copy)
        return false;
    *zero_copy = (struct ppi_zero_copy){.frame = frame, completion, bytes, size};
    ppi_list_append(&peer->zero_copy_sends, &zero_copy->node);
    completion->holders++;
    frame->zero_copy = zero_copy;
    frame->size += (uint32_t)size;
    /* If the frame cannot leave, the peer's progress must copy the bytes. */
    ppi_peer_schedule_outbox(peer);
    return true;
}

void ppi_zero_copy_close(struct ppi_zero_copy *zero_copy)
{
    assert(!zero_copy->frame->is_posted);
    zero_copy->frame->zero_copy = NULL;
    ppi_list_remove(&zero_copy->node);
    ppi_completion_queue(zero_copy->completion, PP_OK);
    ppi_pool_give(&zero_copy->frame->peer->lane->pool, zero_copy, sizeof *zero_copy);
}

void ppi_zero_copy_progress(struct ppi_peer *peer)
{
    PPI_EACH (struct ppi_zero_copy, zero_copy, &peer->zero_copy_sends) {
        struct ppi_frame *frame = zero_copy->frame;
        if (frame->is_posted)
            continue;
        ppi_buffer_read(ppi_buffer_of(zero_copy->bytes, zero_copy->size), 0,
                        frame->bytes + frame->size - zero_copy->size, zero_copy->size);
        ppi_zero_copy_close(zero_copy);
    }
}
