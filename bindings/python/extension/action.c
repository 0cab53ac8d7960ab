/* Action: a name with its handler, and the ways to send to it. */
#include "action.h"

#include "payload.h"

PyTypeObject *action_type;

void action_drop_callables(struct action *action)
{
    Py_CLEAR(action->handler);
    Py_CLEAR(action->into);
}

static void action_dealloc(struct action *action)
{
    action_drop_callables(action);
    Py_DECREF(action->name);
    Py_DECREF((PyObject *)action->port);
    object_free(action);
}

static PyObject *register_action(PyObject *module, PyObject *arguments)
{
    (void)module;
    struct port *port;
    const char *name;
    PyObject *handler, *into;
    if (!PyArg_ParseTuple(arguments, "O&sOO", convert_port, &port, &name, &handler, &into))
        return NULL;
    struct action *action = object_new(action_type);
    if (!action)
        return NULL;
    action->port = (struct port *)Py_NewRef((PyObject *)port);
    action->name = Py_NewRef(PyTuple_GetItem(arguments, 1));
    action->handler = handler == Py_None ? NULL : Py_NewRef(handler);
    action->into = into == Py_None ? NULL : Py_NewRef(into);
    /* The list comes first, since the library may hold the action even after a failure. */
    const pp_status status = port_use(port) && PyList_Append(port->actions, (PyObject *)action) == 0
                                 ? action_register(action, name)
                                 : PP_ERR_STATE;
    if (status == PP_OK)
        return (PyObject *)action;
    raise_status(status);
    Py_DECREF((PyObject *)action);
    return NULL;
}

/* ---- Sending ---- */

static bool parse_peer(PyObject *const *arguments, Py_ssize_t count, int *peer)
{
    if (count > 0)
        return convert_peer(arguments[0], peer);
    PyErr_SetString(PyExc_TypeError, "the first argument is the rank to send to");
    return false;
}

/* pp_send would be shorter, but nothing can interrupt it while it waits for room. */
static PyObject *post_parcel(struct action *action, PyObject *const *arguments, Py_ssize_t count,
                             bool needs_future)
{
    struct port *port = action->port;
    struct payload payload;
    int peer;
    if (!parse_peer(arguments, count, &peer) ||
        !payload_take(&payload, port, arguments + 1, count - 1, needs_future))
        return NULL;
    pp_status status;
    do
        status = pp_post(port->library, peer, action->id, payload.body.data, payload.body.size,
                         payload.chunks, payload.chunk_count, payload_done(&payload));
    while (status == PP_AGAIN && port_awaits_room(port, &status, NO_DEADLINE));
    return payload_posted(&payload, status);
}

static PyObject *post(struct action *action, PyObject *const *arguments, Py_ssize_t count)
{
    return post_parcel(action, arguments, count, true);
}

static void free_copies(PyObject **copies, Py_ssize_t count)
{
    while (copies && count > 0)
        Py_DECREF(copies[--count]);
    PyMem_Free(copies);
}

/* Returns the peer and the buffers of a send, with a copy in place of each that can change. */
static PyObject **copy_arguments(PyObject *const *arguments, Py_ssize_t count)
{
    PyObject **copies = PyMem_Calloc((size_t)count + 1, sizeof(PyObject *));
    if (!copies)
        PyErr_NoMemory();
    for (Py_ssize_t made = 0; copies && made < count; made++) {
        copies[made] = made == 0 ? Py_NewRef(arguments[0]) : bytes_of(arguments[made]);
        if (!copies[made]) {
            free_copies(copies, made);
            return NULL;
        }
    }
    return copies;
}

/* A callback cannot wait until its buffers are sent. */
static PyObject *send_copies(struct action *action, PyObject *const *arguments, Py_ssize_t count)
{
    PyObject **copies = copy_arguments(arguments, count);
    PyObject *sent = copies ? post_parcel(action, copies, count, false) : NULL;
    free_copies(copies, count);
    Py_XDECREF(sent);
    return sent ? Py_NewRef(Py_None) : NULL;
}

static PyObject *send_parcel(struct action *action, PyObject *const *arguments, Py_ssize_t count)
{
    if (callback_port())
        return send_copies(action, arguments, count);
    PyObject *transfer = post_parcel(action, arguments, count, false);
    if (!transfer || transfer == Py_None)
        return transfer;
    PyObject *result = future_result((struct future *)transfer, NO_DEADLINE, RAISE_INTERRUPTS);
    Py_DECREF(transfer);
    return result;
}

/* ---- Calling ---- */

static bool take_into(struct future *future, PyObject *into)
{
    Py_buffer view;
    if (into == Py_None)
        return true;
    /* The memoryview keeps the buffer in place, and a bad buffer fails now and not at the reply. */
    future->value = PyMemoryView_FromObject(into);
    if (!future->value || !view_take(&view, into, FOR_WRITING))
        return false;
    PyBuffer_Release(&view);
    return true;
}

static bool parse_options(struct future *future, PyObject *names, PyObject *const *values,
                          int *timeout_ms)
{
    for (Py_ssize_t i = 0; names && i < PyTuple_Size(names); i++) {
        PyObject *name = PyTuple_GetItem(names, i);
        if (PyUnicode_CompareWithASCIIString(name, "timeout") == 0)
            convert_timeout(values[i], timeout_ms);
        else if (PyUnicode_CompareWithASCIIString(name, "into") == 0)
            take_into(future, values[i]);
        else
            PyErr_Format(PyExc_TypeError, "call() got an unexpected keyword argument %R", name);
        if (PyErr_Occurred())
            return false;
    }
    return true;
}

/* The peer may read a request after its deadline, when the program takes the buffers for its own
 * again. So a request with a deadline is copied, as pp_call does. */
static bool take_request(struct payload *payload, struct port *port, PyObject *const *arguments,
                         Py_ssize_t count, bool has_deadline)
{
    if (!has_deadline)
        return payload_take(payload, port, arguments + 1, count - 1, false);
    PyObject **copies = copy_arguments(arguments, count);
    const bool is_taken = copies && payload_take(payload, port, copies + 1, count - 1, false);
    free_copies(copies, count);
    return is_taken;
}

static PyObject *call(struct action *action, PyObject *const *arguments, Py_ssize_t count,
                      PyObject *names)
{
    struct port *port = action->port;
    struct payload payload;
    int peer, timeout_ms = -1;
    struct future *future = parse_peer(arguments, count, &peer) ? future_new(port, 0) : NULL;
    if (!future || !parse_options(future, names, arguments + count, &timeout_ms) ||
        !take_request(&payload, port, arguments, count, timeout_ms >= 0)) {
        Py_XDECREF((PyObject *)future);
        return NULL;
    }
    /* The call's own future tells of any failure of the request. */
    if (payload.transfer)
        payload.transfer->may_fail_unseen = true;
    future->may_fail_unseen = true;
    const deadline time = deadline_after(timeout_ms);
    pp_status status;
    do
        status = pp_post_call(port->library, peer, action->id, payload.body.data, payload.body.size,
                              payload.chunks, payload.chunk_count, payload_done(&payload),
                              milliseconds_until(time), action_on_reply, future, &future->call);
    while (port_awaits_room(port, &status, time));
    /* Both futures need the library's reference before any finalizer can release the GIL. */
    PyObject *result = future_posted(future, status);
    Py_XDECREF(payload_posted(&payload, status));
    return result;
}

/* ---- The type ---- */

static PyObject *get_name(struct action *action, void *unused)
{
    (void)unused;
    return Py_NewRef(action->name);
}

static PyObject *describe(struct action *action)
{
    return PyUnicode_FromFormat("<Action %R>", action->name);
}

static PyGetSetDef properties[] = {
    {"name", (getter)get_name, NULL, "The name by which the ranks agree on the action.", NULL},
    {0},
};

static PyMethodDef methods[] = {
    {"send", METHOD(send_parcel), METH_FASTCALL,
     "send($self, peer, data=b'', /, *chunks)\n--\n\n"
     "Sends a parcel, and returns once the buffers may be changed."},
    {"post", METHOD(post), METH_FASTCALL,
     "post($self, peer, data=b'', /, *chunks)\n--\n\n"
     "Sends a parcel. The buffers are borrowed until the returned future is done."},
    {"call", METHOD(call), METH_FASTCALL | METH_KEYWORDS,
     "call($self, peer, data=b'', /, *chunks, timeout=None, into=None)\n--\n\n"
     "Sends a request, and returns a future of the reply, whose data goes to `into` if given."},
    {0},
};

PyType_Spec action_spec = {
    "parcelport.Action", sizeof(struct action), 0, TYPE_FLAGS,
    (PyType_Slot[]){{Py_tp_doc, "A name that parcels and calls are sent to. See Port.action."},
                    {Py_tp_getset, properties},
                    {Py_tp_methods, methods},
                    {Py_tp_repr, describe},
                    {Py_tp_dealloc, action_dealloc},
                    {0}}};

PyMethodDef action_functions[] = {{"register", register_action, METH_VARARGS, NULL}, {0}};
