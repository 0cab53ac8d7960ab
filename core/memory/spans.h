/* The spans of a pp_get_many or a pp_put_many. The methods of access see one span at a time, as if
 * it were an access of its own. */
#pragma once

#include "core/memory/access.h"

/* Copies the spans that have bytes, and joins neighbours that are contiguous at both ends. There
 * must be at least one such span. Returns NULL if memory has run out. */
struct ppi_spans *ppi_spans_new(pp_port *lane, const pp_span *spans, size_t count);
void ppi_spans_free(pp_port *lane, struct ppi_spans *spans);
/* The memory that `count` spans take at most. */
size_t ppi_spans_size(size_t count);

/* ppi_access_resolve for an access with spans. It moves their cursor to the span that it finds. */
const struct ppi_access_args *ppi_spans_resolve(struct ppi_access *access, struct ppi_range *range);
struct ppi_buffer *ppi_spans_buffer(struct ppi_spans *spans);

/* Returns the arguments of the span in which a range of the access begins. Makes the range relative
 * to that span, and ends it there. The result is valid until the next call. */
static inline const struct ppi_access_args *ppi_access_resolve(struct ppi_access *access,
                                                               struct ppi_range *range)
{
    return PPI_UNLIKELY(access->spans) ? ppi_spans_resolve(access, range) : &access->args;
}

/* The local side of what ppi_access_resolve last returned. */
static inline struct ppi_buffer *ppi_access_buffer(struct ppi_access *access)
{
    return access->spans ? ppi_spans_buffer(access->spans) : &access->buffer;
}

/* Whether a span of this size is cheaper as requests than by RMA or cross-memory attach. */
static inline bool ppi_is_short_span(const struct ppi_peer *peer, uint64_t size)
{
    return size <= PPI_MAX_REQUEST_DATA ||
           (size < ppi_min(PPI_SHORT_PART, peer->rendezvous_threshold) &&
            ppi_peer_suits_pulls(peer));
}

/* The same for what ppi_access_resolve has returned. A lone access has no neighbour to share a
 * frame with. */
static inline bool ppi_prefers_requests(const struct ppi_access *access,
                                        const struct ppi_access_args *args)
{
    return access->spans ? ppi_is_short_span(access->peer, args->size)
                         : args->size <= PPI_MAX_REQUEST_DATA;
}
