/* The data and chunks of an outgoing parcel, call or reply, as the library takes them. */
#include "payload.h"

/* Shorter data is copied into a frame on every provider, so borrowing it would gain nothing. */
enum { SHORTEST_BORROWED = 8 * 1024 };

static bool take_body(struct payload *payload, PyObject *data)
{
    if (PyBytes_CheckExact(data)) {
        char *bytes;
        Py_ssize_t size;
        PyBytes_AsStringAndSize(data, &bytes, &size);
        payload->body = (pp_chunk){bytes, (size_t)size};
        return true;
    }
    if (!view_take(&payload->body_view, data, FOR_READING)) {
        payload->body_view.obj = NULL;
        return false;
    }
    payload->body = (pp_chunk){payload->body_view.buf, (size_t)payload->body_view.len};
    return true;
}

static bool take_chunks(struct payload *payload, struct port *port, PyObject *const *parts,
                        Py_ssize_t count)
{
    payload->transfer = future_new(port, (size_t)count);
    if (!payload->transfer)
        return false;
    struct buffers *buffers = &payload->transfer->buffers;
    const bool data_is_chunk =
        payload->body.size >= SHORTEST_BORROWED || (payload->body.size == 0 && count > 1);
    if (data_is_chunk) {
        /* The view may be of a copy, which need not be made again. */
        PyObject *viewed = payload->body_view.obj;
        if (!buffers_add(buffers, viewed && PyBytes_CheckExact(viewed) ? viewed : parts[0],
                         FOR_READING))
            return false;
        payload->body = (pp_chunk){0};
    }
    for (Py_ssize_t i = 1; i < count; i++)
        if (!buffers_add(buffers, parts[i], FOR_READING))
            return false;
    payload->chunks = buffers->chunks;
    payload->chunk_count = buffers->count;
    return true;
}

static void release_body(struct payload *payload)
{
    if (payload->body_view.obj)
        PyBuffer_Release(&payload->body_view);
}

bool payload_take(struct payload *payload, struct port *port, PyObject *const *parts,
                  Py_ssize_t count, bool needs_future)
{
    payload->body = (pp_chunk){0};
    payload->body_view.obj = NULL;
    payload->chunks = NULL;
    payload->chunk_count = 0;
    payload->transfer = NULL;
    if (count > 0 && !take_body(payload, parts[0]))
        return false;
    const bool has_transfer = needs_future || count > 1 || payload->body.size >= SHORTEST_BORROWED;
    if ((!has_transfer || take_chunks(payload, port, parts, count)) && port_use(port))
        return true;
    Py_XDECREF((PyObject *)payload->transfer);
    release_body(payload);
    return false;
}

PyObject *payload_posted(struct payload *payload, pp_status status)
{
    PyObject *result =
        payload->transfer ? future_posted(payload->transfer, status) : none_or_raise(status);
    release_body(payload);
    return result;
}
