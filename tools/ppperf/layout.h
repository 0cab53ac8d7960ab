/* How a message lies in a buffer: a body, and then chunks. */
#pragma once

#include "options.h"

struct layout {
    size_t body_size;
    size_t extent; /* From the start of the buffer to the end of the last chunk. */
    size_t chunk_count;
    struct span {
        size_t offset, size;
    } chunks[MOST_PIECES];
};

/* In a test that sends no parcels, the whole message counts as the body. */
void lay_out(const struct options *options, enum side side, struct layout *layout);

/* The bytes of -H that -s includes: all of them for UCX's transport layer, and none for UCP. */
static inline uint64_t header_within_size(const struct options *options)
{
    return options->alias ? 0 : options->header;
}
