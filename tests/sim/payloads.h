/* Payloads whose bytes follow from the parcel's number, so that any corruption shows. */
#pragma once

#include <parcelport.h>

enum { MAX_CHUNKS = 4 };

/* The start of every body. It determines the rest of the body, and the chunks. */
struct payload_header {
    uint32_t number;
    uint16_t lane, hops;
    uint64_t total_size;
};

struct payload {
    pp_chunk body, chunks[MAX_CHUNKS];
    size_t chunk_count;
};

/* The sizes come from the seed, and reach every protocol. */
struct payload payloads_make(struct payload_header header, size_t chunk_count);
const struct payload_header *payloads_check(const pp_parcel *parcel);
void poison_and_free(pp_chunk part);
