/* Keeps an access's spans in one array, and finds the span of a byte. */
#include "core/memory/spans.h"

struct span {
    uint64_t start;  /* In the access's bytes. */
    uint64_t offset; /* In the region. */
    struct ppi_buffer buffer;
};

struct ppi_spans {
    size_t capacity, count, current;
    struct ppi_access_args args; /* Of the current span. */
    struct span all[];
};

size_t ppi_spans_size(size_t count)
{
    return sizeof(struct ppi_spans) + count * sizeof(struct span);
}

static bool continues(const struct span *span, const pp_span *next)
{
    return span->offset + span->buffer.size == next->offset &&
           span->buffer.data + span->buffer.size == next->data;
}

struct ppi_spans *ppi_spans_new(pp_port *lane, const pp_span *spans, size_t count)
{
    struct ppi_spans *made = ppi_pool_take(&lane->pool, ppi_spans_size(count));
    if (!made)
        return NULL;
    *made = (struct ppi_spans){.capacity = count};
    uint64_t start = 0;
    for (const pp_span *span = spans; span < spans + count; start += span++->size) {
        if (made->count > 0 && continues(&made->all[made->count - 1], span))
            made->all[made->count - 1].buffer.size += span->size;
        else if (span->size > 0)
            made->all[made->count++] =
                (struct span){start, span->offset, ppi_buffer_of(span->data, span->size)};
    }
    assert(made->count > 0);
    for (size_t i = 0; i < made->count; i++) {
        struct ppi_buffer *buffer = &made->all[i].buffer;
        ppi_buffer_open(lane, buffer, (pp_chunk){buffer->data, buffer->size}, PPI_OF_PROGRAM);
    }
    return made;
}

void ppi_spans_free(pp_port *lane, struct ppi_spans *spans)
{
    for (size_t i = 0; i < spans->count; i++)
        ppi_buffer_close(lane, &spans->all[i].buffer);
    ppi_pool_give(&lane->pool, spans, ppi_spans_size(spans->capacity));
}

/* The search begins at the current span, because only a retransmission goes back. The end of the
 * access counts as part of the last span. */
const struct ppi_access_args *ppi_spans_resolve(struct ppi_access *access, struct ppi_range *range)
{
    struct ppi_spans *spans = access->spans;
    while (range->start < spans->all[spans->current].start)
        spans->current--;
    while (spans->current + 1 < spans->count &&
           range->start >= spans->all[spans->current + 1].start)
        spans->current++;
    const struct span *span = &spans->all[spans->current];
    range->start -= span->start;
    range->size = ppi_min(range->size, span->buffer.size - range->start);
    spans->args = access->args;
    spans->args.offset = span->offset;
    spans->args.size = span->buffer.size;
    spans->args.local = span->buffer.data;
    return &spans->args;
}

struct ppi_buffer *ppi_spans_buffer(struct ppi_spans *spans)
{
    return &spans->all[spans->current].buffer;
}
