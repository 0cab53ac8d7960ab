/* Parcel: what has arrived, in memory that the object owns, and the right to answer it.
 *
 * No view points into the library's memory, which pp_close frees. A body is copied out of its
 * frame, and a placer has the chunks land in memory of the parcel's own. */
#include "parcel.h"

#include <sys/mman.h>

#include "payload.h"

enum { CHUNK_ALIGNMENT = 64, HUGE_PAGE = 2 * 1024 * 1024 };

PyTypeObject *parcel_type;

/* ---- Arrival ---- */

static bool has_data_in_chunk(const pp_parcel *arrived)
{
    return arrived->size == 0 && arrived->chunk_count > 0;
}

size_t parcel_data_size(const pp_parcel *arrived)
{
    return has_data_in_chunk(arrived) ? arrived->chunks[0].size : arrived->size;
}

static size_t round_up(size_t size, size_t unit)
{
    return (size + unit - 1) / unit * unit;
}

/* Fresh memory takes far fewer page faults in huge pages. */
static void prefer_huge_pages(void *block, size_t size)
{
    const size_t skipped = round_up((uintptr_t)block, HUGE_PAGE) - (uintptr_t)block;
    if (size >= 2 * HUGE_PAGE)
        madvise((char *)block + skipped, (size - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
}

static bool place_chunks(struct parcel *parcel, const pp_parcel *arrived, pp_chunk *places)
{
    const size_t count = arrived->chunk_count, first = parcel->data_is_chunk && parcel->into;
    size_t size = count * sizeof(pp_chunk) + CHUNK_ALIGNMENT;
    for (size_t i = first; i < count; i++)
        size += round_up(places[i].size, CHUNK_ALIGNMENT);
    parcel->chunks = malloc(size);
    if (!parcel->chunks) {
        PyErr_NoMemory();
        return false;
    }
    prefer_huge_pages(parcel->chunks, size);
    uintptr_t next = (uintptr_t)(parcel->chunks + count);
    places[0].data = parcel->data.data;
    for (size_t i = first; i < count; i++) {
        next = round_up(next, CHUNK_ALIGNMENT);
        places[i].data = (void *)next;
        next += places[i].size;
    }
    memcpy(parcel->chunks, places, count * sizeof(pp_chunk));
    parcel->chunk_count = count;
    if (parcel->data_is_chunk)
        parcel->data = places[0];
    return true;
}

static bool place_data_in(struct parcel *parcel, PyObject *into)
{
    Py_buffer view;
    parcel->into = PyMemoryView_FromObject(into);
    if (!parcel->into || !view_take(&view, parcel->into, FOR_WRITING))
        return false;
    const size_t room = (size_t)view.len;
    parcel->data.data = view.buf;
    PyBuffer_Release(&view);
    if (room < parcel->data.size)
        raise_message(PP_ERR_ARGUMENT, "rank %d sent %zu bytes, but `into` has room for only %zu",
                      parcel->source, parcel->data.size, room);
    return room >= parcel->data.size;
}

struct parcel *parcel_new(struct port *port, const pp_parcel *arrived, pp_chunk *places,
                          PyObject *into)
{
    struct parcel *parcel = PyObject_Malloc(sizeof *parcel + (into ? 0 : arrived->size));
    if (!parcel)
        return (struct parcel *)PyErr_NoMemory();
    /* Field by field, because the compiler clears a whole struct with a slow instruction. */
    PyObject_Init((PyObject *)parcel, parcel_type);
    parcel->port = (struct port *)Py_NewRef((PyObject *)port);
    parcel->source = arrived->source;
    parcel->is_call = parcel->is_deferred = parcel->is_awaited = parcel->is_kept = false;
    parcel->request = NULL;
    parcel->data = (pp_chunk){parcel->body, parcel_data_size(arrived)};
    parcel->chunks = NULL;
    parcel->chunk_count = 0;
    parcel->data_is_chunk = has_data_in_chunk(arrived);
    parcel->into = NULL;
    if ((into && !place_data_in(parcel, into)) ||
        (places && arrived->chunk_count > 0 && !place_chunks(parcel, arrived, places))) {
        Py_DECREF((PyObject *)parcel);
        return NULL;
    }
    if (arrived->size > 0)
        memcpy((void *)parcel->data.data, arrived->data, arrived->size);
    return parcel;
}

/* ---- The request ---- */

static void forget_request(struct parcel *parcel, bool may_release)
{
    if (parcel->is_kept) {
        *parcel->link = parcel->next;
        if (parcel->next)
            parcel->next->link = parcel->link;
        if (may_release)
            pp_release(parcel->port->library, parcel->request);
    }
    parcel->is_kept = false;
    parcel->request = NULL;
}

/* A parcel holds a request only until the port begins to close, or else inside its callback. */
static bool may_call_library(const struct parcel *parcel)
{
    return parcel->port->forks == fork_count;
}

void parcel_refuse(struct parcel *parcel, const char *why)
{
    if (parcel->request && may_call_library(parcel))
        pp_refuse(parcel->port->library, parcel->request, why);
    forget_request(parcel, may_call_library(parcel));
}

static const char closing_reason[] = "the port closed before the call was answered";

void parcels_refuse_deferred(struct port *port)
{
    while (port->deferred)
        parcel_refuse(port->deferred, closing_reason);
}

bool parcel_keep(struct parcel *parcel)
{
    struct port *port = parcel->port;
    if (!parcel->request || parcel->is_kept)
        return true;
    if (port->phase == CLOSING) {
        parcel_refuse(parcel, closing_reason);
        return true;
    }
    const pp_status status = pp_keep(port->library, parcel->request, &parcel->request);
    if (status != PP_OK) {
        raise_status(status);
        return false;
    }
    parcel->is_kept = true;
    parcel->next = port->deferred;
    parcel->link = &port->deferred;
    if (parcel->next)
        parcel->next->link = &parcel->next;
    port->deferred = parcel;
    return true;
}

static bool require_request(const struct parcel *parcel)
{
    if (!parcel->request)
        raise_message(PP_ERR_STATE, parcel->is_call
                                        ? "the call has been answered; to answer after the handler "
                                          "has returned, call defer() in the handler"
                                        : "this parcel is not a call, so it takes no answer");
    return parcel->request != NULL;
}

static pp_status post_reply(struct parcel *parcel, const struct payload *payload)
{
    if (!require_request(parcel))
        return PP_ERR_STATE;
    pp_port *library = parcel->port->library;
    /* Inside a callback, pp_reply does not block, and is the faster of the two. */
    if (!payload->transfer && callback_port())
        return pp_reply(library, parcel->request, payload->body.data, payload->body.size);
    return pp_post_reply(library, parcel->request, payload->body.data, payload->body.size,
                         payload->chunks, payload->chunk_count, payload_done(payload));
}

static PyObject *send_reply(struct parcel *parcel, PyObject *const *parts, Py_ssize_t count,
                            bool needs_future)
{
    struct payload payload;
    if (!payload_take(&payload, parcel->port, parts, count, needs_future))
        return NULL;
    /* A caller that does not take the reply gets the error itself. */
    if (payload.transfer)
        payload.transfer->may_fail_unseen = true;
    pp_status status;
    do
        status = post_reply(parcel, &payload);
    while (port_awaits_room(parcel->port, &status, NO_DEADLINE));
    if (status == PP_OK)
        forget_request(parcel, true);
    return payload_posted(&payload, status);
}

static void fail_with_exception(struct parcel *parcel)
{
    PyObject *exception = exception_take();
    PyObject *why =
        parcel->request ? PyUnicode_FromFormat("the handler raised %R", exception) : NULL;
    const char *text = why ? PyUnicode_AsUTF8AndSize(why, NULL) : NULL;
    PyErr_Clear();
    parcel_refuse(parcel, text ? text : "the handler raised an exception");
    Py_XDECREF(why);
    exception_raise(exception);
    port_report(parcel->port);
}

/* A caller that has gone is no fault of the handler's, and the loss handler tells of it. */
static bool is_caller_lost(void)
{
    PyObject *exception = exception_take();
    PyObject *status = PyObject_GetAttrString(exception, "status");
    const bool is_lost = status && PyLong_AsLong(status) == PP_ERR_PEER_LOST;
    Py_XDECREF(status);
    PyErr_Clear();
    if (is_lost)
        Py_DECREF(exception);
    else
        exception_raise(exception);
    return is_lost;
}

/* A handler returns None, the data, or a tuple of the data and the chunks. */
static PyObject *send_result(struct parcel *parcel, PyObject *result)
{
    if (!PyTuple_Check(result))
        return send_reply(parcel, &result, result != Py_None, false);
    const Py_ssize_t count = PyTuple_Size(result);
    PyObject **parts = PyMem_Calloc((size_t)count + 1, sizeof(PyObject *));
    if (!parts)
        return PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++)
        parts[i] = PyTuple_GetItem(result, i);
    PyObject *sent = send_reply(parcel, parts, count, false);
    PyMem_Free(parts);
    return sent;
}

void parcel_conclude(struct parcel *parcel, PyObject *result)
{
    if (result && (!parcel->request || parcel->is_deferred))
        return;
    PyObject *sent = result ? send_result(parcel, result) : NULL;
    if (sent)
        Py_DECREF(sent);
    else if (result && is_caller_lost())
        parcel_refuse(parcel, NULL);
    else
        fail_with_exception(parcel);
}

/* ---- The type ---- */

static void parcel_dealloc(struct parcel *parcel)
{
    if (parcel->request)
        parcel_refuse(parcel, "the handler deferred the call, and dropped it unanswered");
    if (parcel->chunks)
        free(parcel->chunks);
    Py_XDECREF(parcel->into);
    Py_DECREF((PyObject *)parcel->port);
    object_free(parcel);
}

static int lend_data(struct parcel *parcel, Py_buffer *view, int flags)
{
    return PyBuffer_FillInfo(view, (PyObject *)parcel, (void *)parcel->data.data,
                             (Py_ssize_t)parcel->data.size, 0, flags);
}

static PyObject *get_source(struct parcel *parcel, void *unused)
{
    (void)unused;
    return PyLong_FromLong(parcel->source);
}

static PyObject *get_is_call(struct parcel *parcel, void *unused)
{
    (void)unused;
    return PyBool_FromLong(parcel->is_call);
}

static PyObject *get_data(PyObject *parcel, void *unused)
{
    (void)unused;
    return PyMemoryView_FromObject(parcel);
}

static PyObject *get_chunks(struct parcel *parcel, void *unused)
{
    (void)unused;
    const size_t first = parcel->data_is_chunk;
    PyObject *views = PyTuple_New((Py_ssize_t)(parcel->chunk_count - first));
    for (size_t i = first; views && i < parcel->chunk_count; i++) {
        const pp_chunk chunk = parcel->chunks[i];
        PyObject *memory = memory_new(chunk.data, chunk.size, (PyObject *)parcel);
        PyObject *view = memory ? PyMemoryView_FromObject(memory) : NULL;
        Py_XDECREF(memory);
        if (!view || PyTuple_SetItem(views, (Py_ssize_t)(i - first), view) < 0)
            Py_CLEAR(views);
    }
    return views;
}

static PyObject *to_bytes(struct parcel *parcel, PyObject *unused)
{
    (void)unused;
    return PyBytes_FromStringAndSize(parcel->data.data, (Py_ssize_t)parcel->data.size);
}

static PyObject *describe(struct parcel *parcel)
{
    return PyUnicode_FromFormat("<Parcel of %zu bytes and %zu chunks from %d>", parcel->data.size,
                                parcel->chunk_count - parcel->data_is_chunk, parcel->source);
}

static PyObject *defer(struct parcel *parcel, PyObject *unused)
{
    (void)unused;
    if (!port_use(parcel->port) || !require_request(parcel) || !parcel_keep(parcel))
        return NULL;
    parcel->is_deferred = true;
    return Py_NewRef(Py_None);
}

static PyObject *reply(struct parcel *parcel, PyObject *const *parts, Py_ssize_t count)
{
    return send_reply(parcel, parts, count, true);
}

static PyObject *refuse(struct parcel *parcel, PyObject *arguments)
{
    const char *why;
    if (!PyArg_ParseTuple(arguments, "s:refuse", &why) || !port_use(parcel->port) ||
        !require_request(parcel))
        return NULL;
    const pp_status status = pp_refuse(parcel->port->library, parcel->request, why);
    if (status == PP_OK)
        forget_request(parcel, true);
    return none_or_raise(status);
}

/* For a coroutine that has ended: answers as for a handler that has returned or raised. */
static PyObject *conclude(struct parcel *parcel, PyObject *arguments)
{
    PyObject *result, *error;
    if (!PyArg_ParseTuple(arguments, "OO", &result, &error))
        return NULL;
    if (error != Py_None)
        exception_raise(Py_NewRef(error));
    parcel_conclude(parcel, error == Py_None ? result : NULL);
    return Py_NewRef(Py_None);
}

static PyObject *keep(struct parcel *parcel, PyObject *unused)
{
    (void)unused;
    if (!port_use(parcel->port) || !parcel_keep(parcel))
        return NULL;
    parcel->is_awaited = true;
    return Py_NewRef(Py_None);
}

static PyGetSetDef properties[] = {
    {"source", (getter)get_source, NULL, "The rank or connected peer that sent it.", NULL},
    {"data", get_data, NULL, "A memoryview of the data, valid for as long as it is held.", NULL},
    {"chunks", (getter)get_chunks, NULL, "A memoryview of each chunk after the data.", NULL},
    {"is_call", (getter)get_is_call, NULL, "Whether the sender expects a reply.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"reply", METHOD(reply), METH_FASTCALL,
     "reply($self, data=b'', /, *chunks)\n--\n\n"
     "Answers the call. The buffers are borrowed until the returned future is done."},
    {"refuse", METHOD(refuse), METH_VARARGS,
     "refuse($self, why, /)\n--\n\nFails the call with a RefusedError that says why."},
    {"defer", METHOD(defer), METH_NOARGS,
     "defer($self, /)\n--\n\nLeaves the call unanswered when its handler returns."},
    {"__bytes__", METHOD(to_bytes), METH_NOARGS, NULL},
    {"_keep_for_coroutine", METHOD(keep), METH_NOARGS, NULL},
    {"_conclude", METHOD(conclude), METH_VARARGS, NULL},
    {0},
};

PyType_Spec parcel_spec = {
    "parcelport.Parcel", sizeof(struct parcel), 0, TYPE_FLAGS,
    (PyType_Slot[]){
        {Py_tp_doc, "A parcel, call or reply that has arrived. Its buffer is its data."},
        {Py_tp_getset, properties},
        {Py_tp_methods, methods},
        {Py_tp_repr, describe},
        {Py_bf_getbuffer, lend_data},
        {Py_tp_dealloc, parcel_dealloc},
        {0}}};
