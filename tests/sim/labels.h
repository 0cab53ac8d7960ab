/* Bytes that follow from a parcel's number, so that any damage shows. */
#ifndef SIM_LABELS_H
#define SIM_LABELS_H

#include <parcelport.h>

enum { MOST_CHUNKS = 4 };

/* Opens every body. The bytes after it, and the chunks, follow from it. */
struct label {
    uint32_t number;
    uint16_t lane, hops;
    uint64_t total_size;
};

struct payload {
    pp_chunk body, chunks[MOST_CHUNKS];
    size_t chunk_count;
};

/* Its sizes are drawn from the seed, and reach every path. */
struct payload labels_make(struct label label, size_t chunk_count);
const struct label *labels_check(const pp_parcel *parcel);
void spoil_and_free(pp_chunk part);

#endif
