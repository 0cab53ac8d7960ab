/* The head of an announced parcel (see wire.h): how a sender lays it out, and reads it as bytes. */
#ifndef PPI_PAYLOAD_H
#define PPI_PAYLOAD_H

#include <parcelport.h>

#include "core/interfaces/wire.h"

/* A parcel as the program gave it. */
struct ppi_outgoing {
    pp_action action;
    uint32_t number; /* The destination's, for the action. */
    const void *body;
    size_t body_size;
    const pp_chunk *chunks;
    size_t chunk_count;
    uint64_t payload_size;
    pp_call_id call;       /* Of a call or a reply, or else 0. */
    bool is_accepted;      /* By another lane, so max_backlog no longer applies. */
    bool body_is_borrowed; /* The caller waits until a rendezvous is done with it. */
};

/* A head that is never assembled: it is read from the program's memory, span by span. */
struct ppi_packer {
    const struct ppi_outgoing *parcel;
    struct ppi_announcement announcement;
    uint64_t borrow_from; /* Chunks of this size or more stay where they are. */

    uint64_t left;
    const uint8_t *span;
    size_t span_size, padding;
    size_t entries_read, chunks_read;
    struct ppi_chunk_entry entry;
};

void ppi_packer_init(struct ppi_packer *packer, const struct ppi_outgoing *parcel,
                     uint64_t rendezvous_threshold);

/* How many bytes lie together at head->span. Not 0 while any are left. */
size_t ppi_packer_peek(struct ppi_packer *packer);
/* Whether those are a chunk's, and so stay where they are until `done`. */
static inline bool ppi_packer_is_in_chunk(const struct ppi_packer *packer)
{
    return packer->chunks_read > 0;
}
/* At most what ppi_packer_peek returned. */
void ppi_packer_skip(struct ppi_packer *packer, size_t size);
/* At most head->left. */
void ppi_packer_read(struct ppi_packer *packer, void *to, size_t size);

#endif
