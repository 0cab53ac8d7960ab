/* Regions, and the accesses to them. */
#include "future.h"
#include "listener.h"
#include "module.h"

static int convert_remote(PyObject *object, void *remote)
{
    char *bytes;
    Py_ssize_t size;
    if (PyBytes_AsStringAndSize(object, &bytes, &size) < 0)
        return 0;
    if (size != sizeof(pp_remote)) {
        raise_message(PP_ERR_ARGUMENT, "a region's handle has %zu bytes, not %zd",
                      sizeof(pp_remote), size);
        return 0;
    }
    memcpy(remote, bytes, sizeof(pp_remote));
    return 1;
}

/* The memory of a memoryview, which the Python layer holds for as long as the library needs it. */
static bool find_memory(PyObject *held, enum access access, pp_chunk *memory)
{
    Py_buffer view;
    if (!view_take(&view, held, access))
        return false;
    const bool is_copy = view.obj != held;
    *memory = (pp_chunk){view.buf, (size_t)view.len};
    PyBuffer_Release(&view);
    if (is_copy)
        raise_message(PP_ERR_ARGUMENT, "the buffer of a region must be C-contiguous");
    return !is_copy;
}

static PyObject *expose(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    PyObject *view, *listener;
    unsigned rights;
    pp_chunk memory;
    if (!PyArg_ParseTuple(arguments, "O&O!IO&", convert_port, &port, &PyMemoryView_Type, &view,
                          &rights, convert_listener, &listener) ||
        !find_memory(view, rights & PP_WRITE ? FOR_WRITING : FOR_READING, &memory))
        return NULL;
    /* Nothing may fail once the memory is exposed. */
    PyObject *handle = PyBytes_FromStringAndSize(NULL, sizeof(pp_remote));
    pp_remote remote;
    const pp_status status =
        handle && port_use(port)
            ? pp_expose(port->library, (void *)memory.data, memory.size, rights,
                        listener ? listener_on_signal : NULL, listener, &remote)
            : PP_ERR_STATE;
    if (status != PP_OK) {
        Py_XDECREF(handle);
        return raise_status(status);
    }
    memcpy(PyBytes_AsString(handle), &remote, sizeof remote);
    return handle;
}

static PyObject *describe(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    pp_remote remote;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_port, &port, convert_remote, &remote) ||
        !port_use(port))
        return NULL;
    int owner;
    uint64_t size;
    unsigned rights;
    const pp_status status = pp_describe(port->library, &remote, &owner, &size, &rights);
    return status == PP_OK ? Py_BuildValue("iKI", owner, (unsigned long long)size, rights)
                           : raise_status(status);
}

/* ---- Operations with a future ---- */

struct operation {
    struct port *port;
    pp_remote remote;
    uint64_t offset, operand, expected;
    int op;
    bool has_signal; /* Its value is `operand`. */
    pp_span *spans;
    struct future *future;
};

typedef pp_status (*poster)(const struct operation *operation, pp_done done);

/* `is_ready` is false if preparing the operation has raised. */
static PyObject *post_prepared(struct operation *operation, poster post_it, bool is_ready)
{
    pp_status status = PP_ERR_ARGUMENT;
    if (is_ready && port_use(operation->port))
        do
            status = post_it(operation, future_done(operation->future));
        while (port_awaits_room(operation->port, &status, NO_DEADLINE));
    return future_posted(operation->future, status);
}

/* `buffer` may be NULL. */
static PyObject *post(struct operation *operation, poster post_it, PyObject *buffer,
                      enum access access)
{
    operation->future = future_new(operation->port, buffer != NULL);
    if (!operation->future)
        return NULL;
    return post_prepared(operation, post_it,
                         !buffer || buffers_add(&operation->future->buffers, buffer, access));
}

/* Takes a tuple of (offset, buffer). */
static bool add_spans(struct operation *operation, PyObject *pairs, enum access access)
{
    struct buffers *buffers = &operation->future->buffers;
    for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
        uint64_t offset;
        PyObject *buffer;
        if (!PyArg_Parse(PyTuple_GetItem(pairs, i), "(O&O)", convert_word, &offset, &buffer) ||
            !buffers_add(buffers, buffer, access))
            return false;
        const pp_chunk chunk = buffers->chunks[i];
        operation->spans[i] = (pp_span){offset, (void *)chunk.data, chunk.size};
    }
    return true;
}

static PyObject *post_spans(struct operation *operation, poster post_it, PyObject *pairs,
                            enum access access)
{
    const size_t count = (size_t)PyTuple_Size(pairs);
    operation->spans = PyMem_Calloc(count + 1, sizeof(pp_span));
    if (!operation->spans)
        return PyErr_NoMemory();
    operation->future = future_new(operation->port, count);
    PyObject *future = operation->future
                           ? post_prepared(operation, post_it, add_spans(operation, pairs, access))
                           : NULL;
    PyMem_Free(operation->spans);
    return future;
}

static int convert_signal(PyObject *signal, void *operation)
{
    struct operation *it = operation;
    it->has_signal = signal != Py_None;
    return !it->has_signal || convert_word(signal, &it->operand);
}

static pp_status post_revoke(const struct operation *it, pp_done done)
{
    return pp_revoke(it->port->library, &it->remote, done);
}

static pp_status post_get(const struct operation *it, pp_done done)
{
    const pp_chunk data = it->future->buffers.chunks[0];
    return pp_get(it->port->library, &it->remote, it->offset, (void *)data.data, data.size, done);
}

static pp_status post_put(const struct operation *it, pp_done done)
{
    const pp_chunk data = it->future->buffers.chunks[0];
    return pp_put(it->port->library, &it->remote, it->offset, data.data, data.size, done);
}

static pp_status post_put_signal(const struct operation *it, pp_done done)
{
    const pp_chunk data = it->future->buffers.chunks[0];
    return pp_put_signal(it->port->library, &it->remote, it->offset, data.data, data.size,
                         it->operand, done);
}

static pp_status post_get_many(const struct operation *it, pp_done done)
{
    return pp_get_many(it->port->library, &it->remote, it->spans, it->future->buffers.count, done);
}

static pp_status post_put_many(const struct operation *it, pp_done done)
{
    return pp_put_many(it->port->library, &it->remote, it->spans, it->future->buffers.count,
                       it->has_signal ? &it->operand : NULL, done);
}

static pp_status post_atomic(const struct operation *it, pp_done done)
{
    it->future->kind = RESULT_WORD;
    return pp_atomic(it->port->library, &it->remote, it->offset, (pp_atomic_op)it->op, it->operand,
                     it->expected, &it->future->word, done);
}

static PyObject *revoke_region(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct operation it;
    if (!PyArg_ParseTuple(arguments, "O&O&", convert_port, &it.port, convert_remote, &it.remote))
        return NULL;
    return post(&it, post_revoke, NULL, FOR_READING);
}

static PyObject *get(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct operation it;
    PyObject *into;
    if (!PyArg_ParseTuple(arguments, "O&O&O&O", convert_port, &it.port, convert_remote, &it.remote,
                          convert_word, &it.offset, &into))
        return NULL;
    return post(&it, post_get, into, FOR_WRITING);
}

static PyObject *put(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct operation it;
    PyObject *data;
    if (!PyArg_ParseTuple(arguments, "O&O&O&OO&", convert_port, &it.port, convert_remote,
                          &it.remote, convert_word, &it.offset, &data, convert_signal, &it))
        return NULL;
    return post(&it, it.has_signal ? post_put_signal : post_put, data, FOR_READING);
}

static PyObject *access_many(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct operation it;
    PyObject *pairs;
    int is_put;
    if (!PyArg_ParseTuple(arguments, "O&O&pO!O&", convert_port, &it.port, convert_remote,
                          &it.remote, &is_put, &PyTuple_Type, &pairs, convert_signal, &it))
        return NULL;
    return is_put ? post_spans(&it, post_put_many, pairs, FOR_READING)
                  : post_spans(&it, post_get_many, pairs, FOR_WRITING);
}

static PyObject *atomic(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct operation it;
    if (!PyArg_ParseTuple(arguments, "O&O&O&iO&O&", convert_port, &it.port, convert_remote,
                          &it.remote, convert_word, &it.offset, &it.op, convert_word, &it.operand,
                          convert_word, &it.expected))
        return NULL;
    return post(&it, post_atomic, NULL, FOR_READING);
}

PyMethodDef region_functions[] = {
    {"expose", expose, METH_VARARGS, NULL},
    {"describe", describe, METH_VARARGS, NULL},
    {"revoke", revoke_region, METH_VARARGS, NULL},
    {"get", get, METH_VARARGS, NULL},
    {"put", put, METH_VARARGS, NULL},
    {"access_many", access_many, METH_VARARGS, NULL},
    {"atomic", atomic, METH_VARARGS, NULL},
    {0},
};
