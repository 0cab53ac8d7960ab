/* The packer lays out the packed payload of an announced parcel (see wire.h), and reads that
 * payload as a stream of bytes. */
#pragma once

#include <parcelport.h>

#include "core/interfaces/wire.h"

/* A parcel as the program gave it. */
struct ppi_outgoing {
    pp_action action;
    uint32_t number; /* The destination's number for the action. */
    const void *body;
    size_t body_size;
    const pp_chunk *chunks;
    size_t chunk_count;
    uint64_t payload_size;
    pp_call_id call;       /* Of a call or a reply, or else 0. */
    bool is_accepted;      /* Another lane accepted it, so max_backlog does not apply. */
    bool body_is_borrowed; /* The caller waits until the rendezvous is over. */
    bool is_eager;         /* It is copied into frames, however large it is. */
    bool is_followed; /* If it is small, it waits in the open frame, which the caller flushes. */
};

/* An iterator over a packed payload that is never assembled. It reads the program's memory one
 * contiguous span at a time. */
struct ppi_packer {
    const struct ppi_outgoing *parcel;
    struct ppi_announcement announcement;
    uint64_t borrow_from; /* Chunks of this size or more are borrowed, not copied. */

    uint64_t left;
    const uint8_t *span;
    size_t span_size, padding;
    size_t entries_read, chunks_read;
    struct ppi_chunk_entry entry;
};

/* Which chunks of a large parcel are copied into its packed payload. */
enum ppi_packing {
    PPI_PACKS_LEAST, /* Only those of a few cache lines, because the receiver pulls short ones. */
    PPI_PACKS_TINY,  /* Those below a frame. */
    PPI_PACKS_SHORT, /* Those below PPI_SHORT_PART, since each would cost a transfer. */
};

void ppi_packer_init(struct ppi_packer *packer, const struct ppi_outgoing *parcel,
                     uint64_t rendezvous_threshold, enum ppi_packing packing);

/* Returns the number of contiguous bytes at `packer->span`, which is not 0 while any bytes are
 * left. */
size_t ppi_packer_peek(struct ppi_packer *packer);
/* Whether the span lies in a chunk, and so stays valid until `done`. */
static inline bool ppi_packer_is_in_chunk(const struct ppi_packer *packer)
{
    return packer->chunks_read > 0;
}
/* `size` is at most what ppi_packer_peek returned. */
void ppi_packer_skip(struct ppi_packer *packer, size_t size);
/* Copies the next bytes. `size` is at most `packer->left`. */
void ppi_packer_read(struct ppi_packer *packer, void *to, size_t size);
