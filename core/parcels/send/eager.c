/* Cuts a packed payload into pieces. Each piece is copied straight to the link if the link allows
 * that, and otherwise into a frame. */
#include "core/parcels/send/eager.h"

#include "base/error.h"
#include "core/link/burst.h"
#include "core/link/zero_copy.h"

/* A span this long is sent from the program's memory, where the link allows that. */
enum { LONG_SPAN = PPI_FRAME_SIZE / 2 };

static void append(struct ppi_frame *frame, const void *bytes, size_t size)
{
    memcpy(frame->bytes + frame->size, bytes, size);
    frame->size += (uint32_t)size;
}

static void append_packed(struct ppi_frame *frame, struct ppi_packer *packer, size_t size)
{
    ppi_packer_read(packer, frame->bytes + frame->size, size);
    frame->size += (uint32_t)size;
}

/* Sends `room` more bytes of the payload. Returns whether the outbox took ownership of the
 * frame. */
static bool send_piece(struct ppi_peer *peer, struct ppi_frame *frame, struct ppi_packer *packer,
                       size_t room, struct ppi_completion *completion)
{
    size_t span;
    for (; (span = ppi_min(ppi_packer_peek(packer), room)) < LONG_SPAN && span < room; room -= span)
        append_packed(frame, packer, span);
    if (ppi_outbox_send_parts(peer, frame->kind, frame->bytes, frame->size, packer->span, span)) {
        ppi_packer_skip(packer, span);
        return false;
    }
    if (span == room && span >= LONG_SPAN && ppi_packer_is_in_chunk(packer) &&
        ppi_zero_copy_open(frame, packer->span, span, completion))
        ppi_packer_skip(packer, span);
    else
        append_packed(frame, packer, room);
    ppi_frame_note(frame, packer->parcel->action, frame->size);
    frame->content.is_all_express = ppi_frame_has_express(frame);
    ppi_outbox_add(peer, frame);
    return true;
}

/* All pieces are equally long, so that the receiver copies one while the next is written. A chunk
 * of a power of two, with its entry, would otherwise end in a piece of 16 bytes. */
static size_t choose_piece_size(const struct ppi_peer *peer, uint64_t packed_size)
{
    const size_t most = peer->piece_size;
    if (packed_size <= most)
        return packed_size;
    const uint64_t count = (packed_size + most - 1) / most;
    return ppi_min(most, ppi_round_up((packed_size + count - 1) / count, PPI_ALIGNMENT));
}

/* The commonest payload is one piece: a long body, or a short body and one copied chunk. Where the
 * link copies frames, this sends such a payload without building a frame. */
static bool send_whole(struct ppi_peer *peer, const struct ppi_packer *packer)
{
    enum { SHORT_BODY = 256 };
    struct {
        struct ppi_header header;
        uint64_t record;
        struct ppi_announcement announcement;
        uint8_t start[SHORT_BODY + sizeof(struct ppi_chunk_entry)];
    } front;
    const struct ppi_outgoing *parcel = packer->parcel;
    const struct ppi_rail *rail = ppi_main_rail(peer);
    if (!rail->caps.lossless || packer->left > peer->piece_size || packer->announcement.offer ||
        parcel->chunk_count > (parcel->body_size <= SHORT_BODY))
        return false;

    const pp_chunk back =
        parcel->chunk_count ? parcel->chunks[0] : (pp_chunk){parcel->body, parcel->body_size};
    const size_t start_size = packer->left - back.size;
    front.record = ppi_record_word((struct ppi_record){.action = parcel->number});
    front.announcement = packer->announcement;
    struct ppi_packer reader = *packer;
    ppi_packer_read(&reader, front.start, start_size);
    return ppi_outbox_send_parts(peer, PPI_FRAME_PARCELS, &front, PPI_BEFORE_PACKED + start_size,
                                 back.data, back.size);
}

static pp_status send_pieces(struct ppi_peer *peer, struct ppi_packer *packer,
                             struct ppi_completion *completion)
{
    /* Allocate every frame first, because half a parcel cannot be taken back. */
    const size_t piece_size = choose_piece_size(peer, packer->left);
    struct ppi_list frames;
    ppi_list_init(&frames);
    for (uint64_t covered = 0; covered < packer->left; covered += piece_size) {
        struct ppi_frame *frame =
            ppi_frame_new(peer, PPI_FRAME_PIECE, PPI_BEFORE_PACKED + piece_size);
        if (!frame) {
            ppi_frames_free(&frames);
            return ppi_out_of_memory("a copy of a parcel");
        }
        ppi_list_append(&frames, &frame->node);
    }

    struct ppi_frame *frame = ppi_list_first(&frames);
    frame->kind = PPI_FRAME_PARCELS;
    append(frame, &(struct ppi_record){.action = packer->parcel->number},
           sizeof(struct ppi_record));
    append(frame, &packer->announcement, sizeof packer->announcement);
    while (packer->left > 0) {
        frame = ppi_list_pop(&frames);
        if (!send_piece(peer, frame, packer, ppi_min(piece_size, packer->left), completion)) {
            frame->kind = PPI_FRAME_PIECE;
            frame->size = sizeof(struct ppi_header);
            ppi_list_prepend(&frames, &frame->node);
        }
    }
    ppi_frames_free(&frames);
    return PP_OK;
}

pp_status ppi_send_eager(struct ppi_peer *peer, struct ppi_packer *packer,
                         struct ppi_completion *completion)
{
    ppi_burst_seal(peer);
    return send_whole(peer, packer) ? PP_OK : send_pieces(peer, packer, completion);
}
