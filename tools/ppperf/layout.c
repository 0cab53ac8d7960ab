/* Works out a message's layout from -s, -H, -i and -D. */
#include "layout.h"

/* The largest body that a frame holds. Anything larger is posted as a chunk. */
enum { MOST_SENT = 4072 };

static void add_chunk(struct layout *layout, size_t offset, size_t size)
{
    layout->chunks[layout->chunk_count++] = (struct span){offset, size};
    layout->extent = offset + size;
}

void lay_out(const struct options *options, enum side side, struct layout *layout)
{
    const size_t header = options->header, taken = header_within_size(options);
    const size_t total = header + options->size - taken;
    enum sending sending = options->sending;
    if (sending == SEND_AS_LISTED)
        sending = options->piece_count > 1 ? SEND_CHUNKS : SEND_WHOLE;

    layout->chunk_count = 0;
    if (!(options->test->uses & USES_LAYOUT)) {
        layout->body_size = layout->extent = options->size;
    } else if (sending == SEND_BODY || (sending == SEND_WHOLE && total <= MOST_SENT)) {
        layout->body_size = layout->extent = total;
    } else if (sending == SEND_WHOLE) {
        layout->body_size = header;
        add_chunk(layout, header, total - header);
    } else {
        const size_t stride = options->is_packed[side] ? 0 : options->stride;
        layout->body_size = layout->extent = header;
        for (size_t i = 0; i < options->piece_count; i++)
            add_chunk(layout, stride ? header + i * stride : layout->extent,
                      options->pieces[i] - (i == 0 ? taken : 0));
    }
}
