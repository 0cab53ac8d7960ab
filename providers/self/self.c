/* The provider for a rank's parcels to itself. Frames go through a ring in private memory, and a
 * read is a memcpy. */
#include <stdlib.h>

#include "base/error.h"
#include "base/long_copy.h"
#include "providers/common/descriptor.h"
#include "providers/common/ring.h"

enum { RING_SIZE = 128 * PPI_KIB, FRAME = PPI_RING_SKIP + 1, MOST_READS = 16 };

struct read {
    struct ppi_transfer left; /* What is still to be copied. */
    struct ppi_operation *operation;
};

struct self {
    struct ppi_rail rail;
    struct ppi_link link;
    int rank;
    struct ppi_ring writer, reader;
    _Atomic uint64_t consumed;
    struct read reads[MOST_READS]; /* A circular queue of the reads that have not been reported. */
    unsigned first_read, read_count;
    /* A send or a read has found no room since the last `arm`. */
    bool was_full;
};

static struct self *self_of(const struct ppi_rail *rail)
{
    return (struct self *)rail;
}

static bool reaches(const struct ppi_rail *rail, int rank, const void *address)
{
    (void)address;
    return rank == self_of(rail)->rank;
}

static pp_status connect_link(struct ppi_rail *rail, const void *address,
                              const struct ppi_hello *hello, const void *key,
                              struct ppi_link **link, struct ppi_error *error)
{
    (void)key;
    (void)address, (void)hello;
    struct self *self = self_of(rail);
    uint8_t *bytes = calloc(1, RING_SIZE);
    if (!bytes)
        return ppi_out_of_memory_with(error, "a ring");
    self->writer = self->reader =
        (struct ppi_ring){.bytes = bytes, .size = RING_SIZE, .consumed = &self->consumed};
    self->link = (struct ppi_link){.rail = rail, .is_up = true, .can_read = true};
    *link = &self->link;
    return PP_OK;
}

static void close_link(struct ppi_link *link)
{
    struct self *self = self_of(link->rail);
    free(self->reader.bytes);
    self->writer = self->reader = (struct ppi_ring){0};
}

static bool next_change(struct ppi_rail *rail, struct ppi_change *change)
{
    (void)rail, (void)change;
    return false;
}

static bool send_parts(struct ppi_link *link, const void *front, size_t front_size,
                       const void *back, size_t back_size)
{
    struct self *self = self_of(link->rail);
    bool fits = ppi_ring_write(&self->writer, FRAME, front, front_size, back, back_size);
    self->was_full |= !fits;
    return fits;
}

static enum ppi_outcome send_frame(struct ppi_link *link, const void *frame, size_t size,
                                   struct ppi_operation *operation)
{
    (void)operation;
    return send_parts(link, frame, size, NULL, 0) ? PPI_COPIED : PPI_NO_ROOM;
}

static enum ppi_outcome read_memory(struct ppi_link *link, const struct ppi_transfer *transfer,
                                    struct ppi_operation *operation)
{
    struct self *self = self_of(link->rail);
    if (self->read_count == MOST_READS) {
        self->was_full = true;
        return PPI_NO_ROOM;
    }
    self->reads[(self->first_read + self->read_count++) % MOST_READS] =
        (struct read){*transfer, operation};
    return PPI_POSTED;
}

/* Copies at most PPI_COPY_SLICE bytes, and reports the reads that have ended. The reads of a closed
 * link fail. */
static int run_reads(struct self *self, struct ppi_event *events, int most)
{
    const bool is_open = self->reader.bytes != NULL;
    int count = 0;
    for (size_t allowance = PPI_COPY_SLICE; count < most && self->read_count > 0;) {
        struct read *read = &self->reads[self->first_read];
        const size_t size = is_open ? ppi_min(read->left.size, allowance) : 0;
        ppi_copy_long(read->left.local, (const void *)(uintptr_t)read->left.address, size);
        ppi_transfer_advance(&read->left, size);
        allowance -= size;
        if (is_open && read->left.size > 0)
            break;
        events[count++] = (struct ppi_event){is_open ? PPI_EVENT_DONE : PPI_EVENT_FAILED,
                                             .operation = read->operation};
        self->first_read = (self->first_read + 1) % MOST_READS;
        self->read_count--;
    }
    return count;
}

static bool has_frames(const struct self *self)
{
    return self->reader.position != self->writer.position;
}

static int poll_rail(struct ppi_rail *rail, struct ppi_event *events, int most)
{
    struct self *self = self_of(rail);
    int count = self->read_count > 0 ? run_reads(self, events, most) : 0;
    for (struct ppi_ring_entry entry; count < most && has_frames(self);)
        if (ppi_ring_read(&self->reader, &entry) && entry.kind == FRAME)
            events[count++] = (struct ppi_event){PPI_EVENT_FRAME, entry.size, .frame = entry.bytes};
    return count;
}

static void release(struct ppi_rail *rail)
{
    struct self *self = self_of(rail);
    if (self->reader.bytes)
        ppi_ring_free_space(&self->reader);
}

static bool arm(struct ppi_rail *rail)
{
    struct self *self = self_of(rail);
    bool was_full = self->was_full;
    self->was_full = false;
    return !was_full && !has_frames(self) && self->read_count == 0;
}

static void destroy(struct ppi_rail *rail)
{
    free(rail);
}

static const struct ppi_rail_ops ops = {
    .reaches = reaches,
    .connect = connect_link,
    .close = close_link,
    .next_change = next_change,
    .send = send_frame,
    .send_parts = send_parts,
    .read = read_memory,
    .poll = poll_rail,
    .release = release,
    .arm = arm,
    .destroy = destroy,
};

static pp_status open_rail(struct ppi_rail *rail, const struct ppi_rail_config *config)
{
    self_of(rail)->rank = config->rank;
    return PP_OK;
}

const struct ppi_provider ppi_self_provider = {
    .reach = PPI_REACHES_SELF,
    .rail_size = sizeof(struct self),
    .rail = {.provider = "self",
             .ops = &ops,
             .caps = {.lossless = true, .read = true},
             .piece_size = 16 * PPI_KIB,
             .rendezvous_threshold = 16 * PPI_KIB,
             .min_stripe = 4 * PPI_MIB,
             .max_stripe = 4 * PPI_MIB},
    .open = open_rail,
};
