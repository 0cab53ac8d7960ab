/* The buffer descriptor: contiguous memory that a payload is taken from or put into.
 *
 * Chunks, puts and gets are copied and registered through this descriptor, so this is the place to
 * add memory that the processor cannot address, such as a GPU's. Bodies and the data of collectives
 * are always host memory. A provider that copies gets a plain address, in struct ppi_transfer. */
#pragma once

#include "base/list.h"
#include "base/long_copy.h"
#include "core/interfaces/provider.h"

enum ppi_buffer_origin {
    PPI_OF_PROGRAM,
    PPI_OF_POOL, /* A whole block of the lane's pool, so rails may keep it registered. */
};

struct ppi_buffer {
    uint8_t *data;
    uint64_t size;
    enum ppi_buffer_origin origin;
    /* These two are valid only while the buffer is open. */
    struct ppi_list node; /* In the lane's `buffers`. */
    struct ppi_buffer_hold *holds;
};

/* ---- Copying. The buffer need not be open. ---- */

static inline struct ppi_buffer ppi_buffer_of(const void *data, uint64_t size)
{
    return (struct ppi_buffer){.data = (uint8_t *)data, .size = size};
}

static inline void ppi_buffer_read(struct ppi_buffer from, uint64_t offset, void *to, size_t size)
{
    assert(offset <= from.size && size <= from.size - offset);
    ppi_copy_long(to, offset ? from.data + offset : from.data, size);
}

static inline void ppi_buffer_write(struct ppi_buffer to, uint64_t offset, const void *from,
                                    size_t size)
{
    assert(offset <= to.size && size <= to.size - offset);
    ppi_copy_long(offset ? to.data + offset : to.data, from, size);
}

/* Copies between two buffers of the same size, which may overlap. */
static inline void ppi_buffer_move(struct ppi_buffer to, struct ppi_buffer from)
{
    assert(to.size == from.size);
    const uintptr_t distance = (uintptr_t)to.data - (uintptr_t)from.data;
    if (to.size >= PPI_LONG_COPY && ppi_min(distance, -distance) >= to.size)
        ppi_copy_long(to.data, from.data, to.size);
    else
        memmove(to.data, from.data, to.size);
}

/* ---- Registering. A buffer is open for as long as a transfer uses it. ---- */

/* An empty buffer is never open. The descriptor must not move until it is closed. */
void ppi_buffer_open(pp_port *lane, struct ppi_buffer *buffer, pp_chunk memory,
                     enum ppi_buffer_origin origin);
/* No rail may be using the buffer any more. Leaves the buffer empty. Accepts an empty buffer. */
void ppi_buffer_close(pp_port *lane, struct ppi_buffer *buffer);

/* Returns the rail's registration of the whole buffer, which is made at most once. Returns NULL if
 * the rail has none, in which case each stripe is registered or copied by itself. */
const struct ppi_hold *ppi_buffer_hold(pp_port *lane, struct ppi_buffer *buffer,
                                       struct ppi_rail *rail, enum ppi_buffer_use use);
/* The `descriptor` of a transfer whose local side lies in the buffer. */
void *ppi_buffer_descriptor(pp_port *lane, struct ppi_buffer *buffer, struct ppi_rail *rail,
                            enum ppi_buffer_use use);

/* Whether one of the lane's open buffers overlaps that memory. */
bool ppi_buffers_overlap(const pp_port *lane, pp_chunk memory);
