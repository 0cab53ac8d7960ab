/* How the MPI versions of the examples send items to whichever rank owns them: plainly, with a
 * message for each, or aggregated by hand in a batch for each rank. */
#pragma once

#include <string.h>

enum { EXCHANGE_LARGEST = 1 << 16 };

struct batch {
    char *data;
    size_t size;
};

struct exchange {
    size_t batch_size; /* A batch leaves once it has this much. With 1, every item leaves alone. */
    struct batch *batches; /* By rank. */
};

extern struct exchange exchange;

/* All ranks call it, and return together. `on_items` gets the items of each message that arrives.
 */
void exchange_open(const char *batch_size, void (*on_items)(const char *items, size_t size));
/* Sends the rank's batch, and delivers what has arrived. This rank's own never meets MPI. */
void exchange_flush(int rank);
/* Returns once every item of every rank has been delivered. */
void exchange_close(void);

/* An item has at most EXCHANGE_LARGEST / 2 bytes. */
static inline void exchange_send(int rank, const void *item, size_t size)
{
    struct batch *batch = &exchange.batches[rank];
    const size_t filled = batch->size + size;
    memcpy(batch->data + batch->size, item, size);
    batch->size = filled;
    if (filled >= exchange.batch_size)
        exchange_flush(rank);
}
