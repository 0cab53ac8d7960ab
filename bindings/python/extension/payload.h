/* The data and chunks of an outgoing parcel, call or reply, as the library takes them.
 *
 * The library copies a body, and borrows only chunks. So long data travels as the first chunk of a
 * parcel with an empty body, and the receiver takes any such chunk for the data. */
#pragma once

#include "future.h"

struct payload {
    pp_chunk body;
    Py_buffer body_view;
    const pp_chunk *chunks;
    size_t chunk_count;
    /* Holds the chunks until they are sent. NULL if there are none, and no future was asked for. */
    struct future *transfer;
};

/* Takes the data and then the chunks from `parts`, of which there may be none. If it succeeds, the
 * caller may use the port. */
bool payload_take(struct payload *payload, struct port *port, PyObject *const *parts,
                  Py_ssize_t count, bool needs_future);

static inline pp_done payload_done(const struct payload *payload)
{
    return payload->transfer ? future_done(payload->transfer) : (pp_done){0};
}

/* Takes the status of the call that was given the payload. Returns the transfer's future, or None
 * if there is none, or raises. */
PyObject *payload_posted(struct payload *payload, pp_status status);
